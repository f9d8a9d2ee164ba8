#pragma once

#include <memory>
#include <string>

#include "runtime/network/access.h"
#include "runtime/network/communicator.h"

namespace sluice {

class Rendezvous;

// Owns a process's communicator for one purpose, such as gradient sync or weight broadcast. It uses
// NCCL on a GPU and otherwise ZeroMQ, and is made anew whenever a job names another process group.
class Membership {
 public:
  Membership(bool on_gpu, Duration deadline, Access access);
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;
  ~Membership();

  // Returns the id of a new process group. From then on, nobody can join the previous group.
  [[nodiscard]] std::string create_process_group();

  // Calls `work` with the communicator, and waits for the collectives that `work` queued. If this
  // throws CollectiveFailed, no collective is reading or writing their buffers any more.
  void run_collective(const GroupRank& group_rank, const std::stop_token& stop,
                      const std::function<void(Communicator&)>& work);

  // Returns whether this process is waiting for its peers, or its last wait failed. Other threads
  // may call this.
  [[nodiscard]] bool waiting() const { return waiting_; }
  void forget_waits() { waiting_ = false; }

 private:
  bool on_gpu_;
  Duration deadline_;
  Access access_;
  std::unique_ptr<Rendezvous> rendezvous_;
  std::atomic<bool> waiting_ = false;
  std::string process_group_;
  std::unique_ptr<Communicator> communicator_;
};

}  // namespace sluice
