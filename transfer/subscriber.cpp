#include "transfer/subscriber.h"

#include <spdlog/spdlog.h>

#include "gpu/gpu.h"
#include "runtime/errors.h"
#include "runtime/network/stream_reader.h"

namespace sluice {

Subscriber::Subscriber(const Route& route, std::size_t bytes)
    : route_(route),
      bytes_(bytes),
      pool_(route.pool_of(bytes, kServerBuffers)),
      membership_(route.on_gpu, route.deadline, route.access) {}

Subscriber::~Subscriber() = default;

Staged Subscriber::run(const FetchJob& job) {
  const PublishedWeights& published = job.weights;
  const bool near = route_.transport != Transport::kStream && published.source.host == route_.host;
  const std::optional<Frame> mapped = near ? map_publication(published.handle) : stream(job);
  if (!mapped) return {};
  // On a CPU the mapping itself is served, so that all servers share one copy.
  if (!route_.on_gpu) return {StagedWeights{published.version, *mapped}};
  const BufferPool::Buffer buffer = pool_.borrow();
  if (is_published_on_host(route_.transport)) {
    INVARIANT(mapped->span().size() == bytes_);
    gpu::copy(mapped->span(), buffer.get());
  } else if (!copy_shared(published, *mapped, buffer.get())) {
    return {};
  }
  return {StagedWeights{published.version, {{buffer.get(), bytes_}, buffer}}};
}

std::optional<Frame> Subscriber::stream(const FetchJob& job) {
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

// The learner withdraws a publication before it writes to its buffer again. So a copy is whole if
// the publication is still there afterwards.
bool Subscriber::copy_shared(const PublishedWeights& published, const Frame& name, char* to) const {
  try {
    gpu::copy({gpu::open_shared(name.span()).get(), bytes_}, to);
  } catch (const std::runtime_error& error) {
    if (!map_publication(published.handle)) return false;
    throw std::runtime_error(
        fmt::format("{}. generation.transport=shared_memory needs no CUDA IPC", error.what()));
  }
  return map_publication(published.handle).has_value();
}

Staged Subscriber::run(const ReceiveJob& job) {
  const BufferPool::Buffer buffer = pool_.borrow();
  try {
    membership_.take_part(job.seat, job.stop,
                          [&](Communicator& team) { team.broadcast({buffer.get(), bytes_}, 0); });
  } catch (const TeamBroken& error) {
    return {std::nullopt, error.what()};
  }
  return {StagedWeights{job.version, {{buffer.get(), bytes_}, buffer}}};
}

}  // namespace sluice
