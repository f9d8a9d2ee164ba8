#include "transfer/subscriber.h"

#include <numeric>

#include "gpu/gpu.h"

namespace sluice {

Subscriber::Subscriber(const Route& route, bool on_gpu, std::vector<std::size_t> unit_bytes)
    : transport_(route.transport),
      unit_bytes_(std::move(unit_bytes)),
      membership_(on_gpu, route.deadline, route.access),
      fetcher_(route, std::reduce(unit_bytes_.begin(), unit_bytes_.end())) {}

void Subscriber::receive(const ReceiveJob& job, std::span<char> weights) {
  if (transport_ == Transport::kCudaIpc)
    return gpu::backend().copy(map(job, weights.size()).span(), weights.data());
  for (const std::size_t bytes : unit_bytes_) {
    receive_unit(job, weights.first(bytes));
    weights = weights.subspan(bytes);
  }
}

void Subscriber::receive_unit(const ReceiveJob& job, std::span<char> unit) {
  if (unit.empty()) return;
  membership_.run_collective(job.group_rank, job.stop, [&](Communicator& process_group) {
    process_group.broadcast(unit, 0);
  });
}

Frame Subscriber::map(const ReceiveJob& job, std::size_t bytes) try {
  const std::shared_ptr<char> memory = gpu::backend().open_shared(job.group_rank.process_group);
  return {{memory.get(), bytes}, memory};
} catch (const std::runtime_error& error) {
  throw CollectiveFailed(error.what());
}

}  // namespace sluice
