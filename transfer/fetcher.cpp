// Fetches published weights into host memory: by mapping the learner's shared memory on the same
// host, and otherwise over the network stream.

#include "transfer/fetcher.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "runtime/base/errors.h"
#include "runtime/network/stream_reader.h"
#include "runtime/wire/buffer_pool.h"

namespace sluice {

Fetcher::Fetcher(Route route, std::size_t bytes) : route_(std::move(route)), bytes_(bytes) {}

Fetcher::~Fetcher() = default;

Staged Fetcher::run(const FetchJob& job) {
  const bool near =
      route_.transport != Transport::kStream && job.weights.source.host == route_.host;
  const std::optional<Frame> bytes = near ? map_publication(job.weights.handle) : stream(job);
  return bytes ? Staged{StagedWeights{job.weights.version, *bytes}} : Staged{};
}

std::optional<Frame> Fetcher::stream(const FetchJob& job) {
  if (!reader_) {
    const auto allocate = [pool = host_pool_of(bytes_), bytes = bytes_](std::size_t size) mutable {
      INVARIANT(size == bytes);
      return pool.borrow();
    };
    reader_ = std::make_unique<StreamReader>(route_.access, route_.deadline, allocate,
                                             [this] { ++chunks_; });
  }
  const auto& [version, handle, source] = job.weights;
  try {
    const auto fetched = reader_->fetch(source.stream, stream_name(handle), job.stop);
    if (!fetched) return std::nullopt;
    spdlog::info("version {} came in {} bytes, for {}", version.value, fetched->bytes_received,
                 bytes_);
    return fetched->bytes;
  } catch (const NoAnswer& error) {
    if (job.stop.stop_requested()) return std::nullopt;
    throw std::runtime_error(
        fmt::format("cannot fetch weights from the learner on {}: {}", source.host, error.what()));
  }
}

}  // namespace sluice
