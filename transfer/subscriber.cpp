// Implements a generation server's end of each weight transport, which brings a new version into
// the memory that the server computes from.

#include "transfer/subscriber.h"

#include "gpu/gpu.h"
#include "runtime/base/errors.h"
#include "transfer/weight_buffers.h"

namespace sluice {

Subscriber::Subscriber(const Route& route, bool on_gpu, std::size_t bytes)
    : route_(route),
      on_gpu_(on_gpu),
      bytes_(bytes),
      pool_(weight_buffers(on_gpu, bytes, kServerBuffers)),
      membership_(on_gpu, route.deadline, route.access),
      fetcher_(route, bytes) {}

Staged Subscriber::run(const FetchJob& job) {
  const PublishedWeights& published = job.weights;
  Staged fetched = fetcher_.run(job);
  // On a CPU the mapping itself is served, so that all servers share one copy.
  if (!fetched.weights || !on_gpu_) return fetched;
  const Frame& mapped = fetched.weights->bytes;
  const BufferPool::Buffer buffer = pool_.borrow();
  if (is_published_on_host(route_.transport)) {
    INVARIANT(mapped.span().size() == bytes_);
    gpu::backend().copy(mapped.span(), buffer.get());
  } else if (!copy_shared(published, mapped, buffer.get())) {
    return {};
  }
  return {StagedWeights{published.version, {{buffer.get(), bytes_}, buffer}}};
}

// The learner withdraws a publication before it writes to that buffer again. So a copy is intact if
// the publication still exists afterwards.
bool Subscriber::copy_shared(const PublishedWeights& published, const Frame& ipc_handle,
                             char* to) const {
  try {
    gpu::backend().copy({gpu::backend().open_shared(ipc_handle.span()).get(), bytes_}, to);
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
    membership_.run_collective(job.group_rank, job.stop, [&](Communicator& process_group) {
      process_group.broadcast({buffer.get(), bytes_}, 0);
    });
  } catch (const CollectiveFailed& error) {
    return {std::nullopt, error.what()};
  }
  return {StagedWeights{job.version, {{buffer.get(), bytes_}, buffer}}};
}

}  // namespace sluice
