// Implements the learner's end of each weight transport. Weights go into shared memory, into a
// buffer to be broadcast, or into a GPU buffer whose CUDA IPC handle goes into shared memory.

#include "transfer/publisher.h"

#include <algorithm>

#include "gpu/gpu.h"
#include "runtime/network/stream_source.h"
#include "transfer/weight_buffers.h"

namespace sluice {

Publisher::Publisher(const Route& route, bool on_gpu, std::size_t values, int value_bytes)
    : route_(route),
      on_gpu_(on_gpu),
      pool_(weight_buffers(on_gpu, values * value_bytes, learner_buffers(route.transport))),
      membership_(on_gpu, route.deadline, route.access) {
  if (!is_published_on_host(route.transport)) return;
  stream_ = std::make_unique<StreamSource>(
      route.access, [this](const std::string& name) { return look_up(name); }, value_bytes);
}

Publisher::~Publisher() = default;

Offer Publisher::publish(std::span<const char> weights) {
  const std::scoped_lock lock(mutex_);
  // Withdraw first, since that is how a server learns that the buffer it was copying has changed.
  if (publication_) publication_->withdraw();
  if (is_published_on_host(route_.transport)) {
    if (!on_gpu_) return share(weights);
    on_host_.resize(weights.size());
    gpu::backend().copy(weights, on_host_.data());
    return share(on_host_);
  }
  const BufferPool::Buffer buffer = pool_.borrow();
  if (on_gpu_) {
    gpu::backend().copy(weights, buffer.get());
  } else {
    std::ranges::copy(weights, buffer.get());
  }
  if (is_broadcast(route_.transport)) return {.bytes = {{buffer.get(), weights.size()}, buffer}};
  return share(gpu::backend().share(buffer.get()));  // The pool never frees the buffer.
}

// A segment cannot be rewritten while a server maps it, so two segments take turns. A new one is
// made only if neither can be reused.
Offer Publisher::share(std::span<const char> bytes) {
  const auto renew = [&] { return publication_ && publication_->renew(bytes); };
  if (!renew()) {
    std::swap(publication_, spare_);
    if (!renew()) publication_ = std::make_unique<SharedMemorySegment>(bytes);
  }
  return {.handle = publication_->handle(),
          .source = {route_.host, stream_ ? stream_->address() : ""}};
}

std::optional<Frame> Publisher::look_up(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  if (!publication_ || stream_name(publication_->handle()) != name) return std::nullopt;
  return map_publication(publication_->handle());
}

Sent Publisher::run(const SendJob& job) {
  try {
    membership_.run_collective(job.group_rank, job.stop, [&](Communicator& process_group) {
      process_group.broadcast({const_cast<char*>(job.bytes.span().data()), job.bytes.span().size()},
                              0);
    });
    return {};
  } catch (const CollectiveFailed& error) {
    return {error.what()};
  }
}

}  // namespace sluice
