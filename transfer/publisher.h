#pragma once

#include <mutex>
#include <optional>
#include <span>

#include "runtime/wire/buffer_pool.h"
#include "transfer/jobs.h"
#include "transfer/membership.h"
#include "transfer/route.h"

namespace sluice {

class StreamSource;

// The learner's end of every weight transport. It publishes each new version of the weights for the
// generation servers.
class Publisher {
 public:
  Publisher(const Route& route, bool on_gpu, std::size_t values, int value_bytes);
  Publisher(const Publisher&) = delete;
  Publisher& operator=(const Publisher&) = delete;
  ~Publisher();

  // Copies the weights, and waits for no server. A server that has yet to fetch the previous
  // version finds that version gone, and takes this version instead.
  Offer publish(std::span<const char> weights);

  [[nodiscard]] ProcessGroupCreated run(CreateProcessGroupJob /*job*/) {
    return {membership_.create_process_group()};
  }
  Sent run(const SendJob& job);

 private:
  Offer share(std::span<const char> bytes);
  [[nodiscard]] std::optional<Frame> look_up(const std::string& name);

  Route route_;
  bool on_gpu_;  // Whether the weights passed to `publish` are on a GPU.
  BufferPool pool_;
  Membership membership_;
  std::vector<char> on_host_;
  std::mutex mutex_;  // Guards the publications against the stream's thread.
  // The shared memory that holds the weights, or with CUDA IPC their buffer's handle.
  std::unique_ptr<SharedMemorySegment> publication_;
  // A withdrawn publication, for reuse. A server still maps one version while it fetches the next.
  std::unique_ptr<SharedMemorySegment> spare_;
  std::unique_ptr<StreamSource> stream_;
};

}  // namespace sluice
