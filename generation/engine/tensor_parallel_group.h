#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <list>
#include <mutex>

#include "model/layers/tensor_parallel_rank.h"
#include "runtime/actor/compute_thread.h"
#include "transfer/membership.h"

namespace sluice {

// The tensor-parallel ranks of one generation server. They are threads of one process, so they
// share each step's plan without a message, and live and die together. Each has a GPU of its own,
// or they all use the CPU.
class TensorParallelGroup {
 public:
  using Task = std::function<void(const TensorParallelRank&)>;

  // `first` is rank 0's device and dtype. The other ranks have the GPUs that follow.
  TensorParallelGroup(int size, const at::TensorOptions& first, Duration deadline);

  [[nodiscard]] int size() const { return static_cast<int>(memberships_.size()); }
  [[nodiscard]] at::TensorOptions options_of(int rank) const;

  // Runs `task` on every rank at once, with rank 0 on the calling thread. If a rank throws, this
  // rethrows that error, and the group is of no further use.
  void run(const Task& task);

 private:
  void run_rank(int index, const Task& task);

  at::TensorOptions first_;
  std::vector<std::unique_ptr<Membership>> memberships_;
  std::string process_group_;
  std::mutex mutex_;  // A server's steps and its transfers both call `run`.
  std::stop_source failed_;
  std::exception_ptr first_error_;
  std::list<ComputeThread> threads_;  // There is one for each rank above 0.
};

}  // namespace sluice
