#include "model/ops/token_distribution.h"

#include <ATen/ops/empty.h>

#include <utility>

#include "model/ops/rows.h"
#include "model/tensors/tensors.h"
#include "runtime/base/number.h"

namespace sluice {

TokenDistribution::TokenDistribution(at::Tensor logits, const at::Tensor& temperatures,
                                     std::int64_t run_length)
    : logits_(std::move(logits)), temperatures_(temperatures.expand({logits_.size(0), 1})) {
  INVARIANT(logits_.scalar_type() == at::kFloat);
  const std::int64_t vocabulary = logits_.size(1);
  if (run_length == 0) run_length = vocabulary;
  const std::int64_t runs = divide_rounding_up(vocabulary, run_length);
  run_largest_ = at::empty({logits_.size(0), runs}, temperatures_.options());
  run_mass_ = at::empty(run_largest_.sizes(), temperatures_.options());
  kernel_ = {matrix_of(logits_),
             matrix_of(temperatures_),
             memory_of<float>(run_largest_).data(),
             memory_of<float>(run_mass_).data(),
             static_cast<int>(vocabulary),
             static_cast<int>(run_length),
             static_cast<int>(runs)};
  run_rows(kernel_, run_mass_.numel(), run_length, logits_);
  largest_ = run_largest_.amax(1, /*keepdim=*/true);
  shares_ = run_largest_.sub(largest_).div_(temperatures_).exp_().mul_(run_mass_);
  total_ = shares_.sum(1, /*keepdim=*/true);
}

at::Tensor TokenDistribution::logprobs(const at::Tensor& tokens) const {
  return logits_.gather(1, tokens).sub(largest_).div_(temperatures_).sub_(total_.log());
}

at::Tensor TokenDistribution::entropies() {
  INVARIANT(kernel_.runs == 1);
  entropies_ = at::empty({logits_.size(0)}, temperatures_.options());
  run_rows(kernels::SoftmaxEntropy{kernel_, memory_of<float>(entropies_).data()}, logits_.size(0),
           logits_.size(1), logits_);
  return entropies_.detach();
}

at::Tensor TokenDistribution::backward(at::ScalarType type, const at::Tensor& targets,
                                       const at::Tensor& grads,
                                       const at::Tensor& entropy_grads) && {
  INVARIANT(kernel_.runs == 1 && entropies_.defined() == entropy_grads.defined());
  const at::Tensor logits = std::move(logits_);
  at::Tensor gradient =
      type == at::kFloat ? logits : at::empty(logits.sizes(), logits.options().dtype(type));
  kernels::SoftmaxBackward kernel{kernel_, matrix_of(gradient),
                                  memory_of<std::int64_t>(targets).data(),
                                  memory_of<float>(grads).data()};
  if (entropies_.defined()) {
    kernel.entropies = memory_of<float>(entropies_).data();
    kernel.entropy_grads = memory_of<float>(entropy_grads).data();
  }
  run_rows(kernel, logits.size(0), logits.size(1), gradient);
  return gradient;
}

}  // namespace sluice
