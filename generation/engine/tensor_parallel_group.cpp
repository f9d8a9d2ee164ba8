#include "generation/engine/tensor_parallel_group.h"

#include "gpu/gpu.h"

namespace sluice {

TensorParallelGroup::TensorParallelGroup(int size, const at::TensorOptions& first,
                                         Duration deadline)
    : first_(first), threads_(size - 1) {
  for (int rank = 0; rank < size; ++rank)
    memberships_.push_back(
        std::make_unique<Membership>(!first.device().is_cpu(), deadline, Access()));
  if (size > 1) process_group_ = memberships_[0]->create_process_group();
}

at::TensorOptions TensorParallelGroup::options_of(int rank) const {
  at::Device device = first_.device();
  if (!device.is_cpu()) device.set_index(static_cast<at::DeviceIndex>(device.index() + rank));
  return first_.device(device);
}

void TensorParallelGroup::run(const Task& task) {
  if (size() == 1) return task({});
  const std::scoped_lock lock(mutex_);
  int index = 0;
  for (ComputeThread& thread : threads_) {
    thread.start([this, &task, rank = ++index] {
      run_rank(rank, task);
      return [] {};
    });
  }
  run_rank(0, task);
  for (ComputeThread& thread : threads_) {
    while (!thread.idle()) {
      if (is_readable_within(kTick, thread.descriptor())) thread.collect();
    }
  }
  if (first_error_) std::rethrow_exception(first_error_);
}

// The first error is noted before the rank leaves the process group, since its leaving may make the
// others fail too. The stop request keeps them from waiting for it.
void TensorParallelGroup::run_rank(int index, const Task& task) {
  const auto noting_errors = [this](const auto& work) {
    try {
      work();
    } catch (...) {
      if (failed_.request_stop()) first_error_ = std::current_exception();
    }
  };
  noting_errors([&] {
    if (const at::Device device = options_of(index).device(); !device.is_cpu())
      gpu::backend().use(device.index());
    memberships_[index]->run_collective(
        {process_group_, index, size()}, failed_.get_token(),
        [&](Communicator& group) { noting_errors([&] { task({index, size(), &group}); }); });
  });
}

}  // namespace sluice
