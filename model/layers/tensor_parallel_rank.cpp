#include "model/layers/tensor_parallel_rank.h"

#include "model/tensors/tensors.h"

namespace sluice {

at::Tensor TensorParallelRank::sum(const at::Tensor& partial) const {
  if (count == 1) return partial;
  const at::Tensor total = partial.to(at::kFloat).contiguous();
  process_group->all_reduce_in_order(memory_of<float>(total));
  return total.to(partial.dtype());
}

at::Tensor TensorParallelRank::norm_correction(const at::Tensor& rows, double epsilon) const {
  const at::Tensor own = rows.to(at::kFloat).square().mean(1, /*keepdim=*/true).add_(epsilon);
  return own.div(sum(own.div(count))).sqrt_();
}

}  // namespace sluice
