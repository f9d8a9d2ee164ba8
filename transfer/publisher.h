#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <span>

#include "transfer/jobs.h"
#include "transfer/membership.h"
#include "transfer/route.h"

namespace sluice {

class StreamSource;

// The learner's end of every weight transport. It publishes each new version of the weights for the
// generation servers, and keeps no copy of them on a GPU.
class Publisher {
 public:
  // Passes all the weights to a function, in consecutive pieces. A piece may be on the learner's
  // GPU or on the host, and needs to stay valid only during that call.
  using Pieces = std::function<void(const std::function<void(std::span<const char>)>&)>;

  Publisher(const Route& route, bool on_gpu, std::size_t values, int value_bytes);
  Publisher(const Publisher&) = delete;
  Publisher& operator=(const Publisher&) = delete;
  ~Publisher();

  // For servers that fetch. This copies the weights to the host, and waits for no server. A server
  // that has yet to fetch the previous version finds that version gone, and takes this one instead.
  Offer publish(const Pieces& weights);

  // For a broadcast. With CUDA IPC the servers read `own_weights` themselves, so the group's id is
  // that memory's handle, and there is nothing to send.
  [[nodiscard]] ProcessGroupCreated create_process_group(char* own_weights);
  // The pieces must be the units that the servers expect. All are taken even after a failure,
  // since sharded ranks are gathering them.
  Sent send(const SendJob& job, const Pieces& units);

 private:
  void find_free_segment();
  [[nodiscard]] std::optional<Frame> look_up(const std::string& name);

  Route route_;
  bool on_gpu_;
  std::size_t bytes_;
  Membership membership_;

  std::mutex mutex_;  // Guards the publications against the stream's thread.
  std::unique_ptr<SharedMemorySegment> publication_;
  // A withdrawn publication, for reuse. A server still maps one version while it fetches the next.
  std::unique_ptr<SharedMemorySegment> spare_;
  std::unique_ptr<StreamSource> stream_;
};

}  // namespace sluice
