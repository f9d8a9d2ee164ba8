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

// The learner's end of every transport.
class Publisher {
 public:
  Publisher(const Route& route, bool on_gpu, std::size_t values, int value_bytes);
  Publisher(const Publisher&) = delete;
  Publisher& operator=(const Publisher&) = delete;
  ~Publisher();

  // Copies the weights, and waits for no server. One that has yet to fetch the last version finds
  // it gone, and takes this one instead.
  Offer publish(std::span<const char> weights);

  [[nodiscard]] ProcessGroupCreated run(CreateProcessGroupJob /*job*/) {
    return {membership_.create_process_group()};
  }
  Sent run(const SendJob& job);

 private:
  Offer share(std::span<const char> bytes);
  [[nodiscard]] std::optional<Frame> look_up(const std::string& name);

  Route route_;
  bool on_gpu_;  // Whether the weights that it is given are.
  BufferPool pool_;
  Membership membership_;
  std::vector<char> on_host_;
  std::mutex mutex_;                          // Against the stream's thread.
  std::unique_ptr<Publication> publication_;  // The weights, or with CUDA IPC their buffer's name.
  std::unique_ptr<Publication> spare_;        // Withdrawn. A server has one as it gets the next.
  std::unique_ptr<StreamSource> stream_;
};

}  // namespace sluice
