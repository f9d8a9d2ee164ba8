#pragma once

#include <memory>
#include <string>

#include "runtime/network/access.h"
#include "runtime/network/communicator.h"

namespace sluice {

class Rendezvous;

// A process's communicator for one purpose: NCCL's on a GPU, and otherwise ZeroMQ's. It is made
// anew whenever a job names another team.
class Membership {
 public:
  Membership(bool on_gpu, Duration deadline, Access access);
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;
  ~Membership();

  [[nodiscard]] std::string create_process_group();  // Nobody can join the one before from then on.

  // Calls `work` with the communicator, and waits for what it queued. If that throws
  // CollectiveFailed, nothing is reading or writing its memory any more.
  void take_part(const GroupRank& group_rank, const std::stop_token& stop,
                 const std::function<void(Communicator&)>& work);

  // For other threads: whether it is waiting for the others, or its last wait ended badly.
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
