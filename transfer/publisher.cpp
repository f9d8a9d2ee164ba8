// Implements the learner's end of each weight transport. Weights are copied into shared memory,
// broadcast from where they lie, or opened to the servers by CUDA IPC.

#include "transfer/publisher.h"

#include "gpu/gpu.h"
#include "runtime/base/errors.h"
#include "runtime/network/stream_source.h"

namespace sluice {

Publisher::Publisher(const Route& route, bool on_gpu, std::size_t values, int value_bytes)
    : route_(route),
      on_gpu_(on_gpu),
      bytes_(values * value_bytes),
      membership_(on_gpu, route.deadline, route.access) {
  if (!is_published_on_host(route.transport)) return;
  stream_ = std::make_unique<StreamSource>(
      route.access, [this](const std::string& name) { return look_up(name); }, value_bytes);
}

Publisher::~Publisher() = default;

Offer Publisher::publish(const Pieces& weights) {
  const std::scoped_lock lock(mutex_);
  find_free_segment();
  std::size_t written = 0;
  weights([&](std::span<const char> piece) {
    INVARIANT(written + piece.size() <= bytes_);
    if (on_gpu_) {
      gpu::backend().copy(piece, publication_->memory().subspan(written).data());
    } else {
      publication_->write(written, piece);
    }
    written += piece.size();
  });
  INVARIANT(written == bytes_);
  return {publication_->handle(), {route_.host, stream_->address()}};
}

// A segment cannot be rewritten while a server maps it, so two segments take turns. A new one is
// made only if neither can be reused.
void Publisher::find_free_segment() {
  const auto renew = [&] { return publication_ && publication_->renew(); };
  if (renew()) return;
  std::swap(publication_, spare_);
  if (!renew()) publication_ = std::make_unique<SharedMemorySegment>(bytes_);
}

std::optional<Frame> Publisher::look_up(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  if (!publication_ || stream_name(publication_->handle()) != name) return std::nullopt;
  return map_publication(publication_->handle());
}

ProcessGroupCreated Publisher::create_process_group(char* own_weights) {
  if (route_.transport != Transport::kCudaIpc) return {membership_.create_process_group()};
  const std::vector<char> handle = gpu::backend().share(own_weights);
  return {{handle.begin(), handle.end()}};
}

Sent Publisher::send(const SendJob& job, const Pieces& units) {
  Sent result;
  if (route_.transport == Transport::kCudaIpc) return result;
  units([&](std::span<const char> unit) {
    if (unit.empty() || !result.error.empty()) return;
    try {
      membership_.run_collective(job.group_rank, job.stop, [&](Communicator& process_group) {
        process_group.broadcast({const_cast<char*>(unit.data()), unit.size()}, 0);
      });
    } catch (const CollectiveFailed& error) {
      result.error = error.what();
    }
  });
  return result;
}

}  // namespace sluice
