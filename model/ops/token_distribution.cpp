#include "model/ops/token_distribution.h"

#include <ATen/ops/empty.h>

#include <utility>

#include "model/ops/rows.h"
#include "model/tensors/tensors.h"
#include "runtime/base/number.h"

namespace sluice {

RunMasses::RunMasses(at::Tensor all_logits, const at::Tensor& divisors, std::int64_t run_length)
    : logits(std::move(all_logits)), temperatures(divisors.expand({logits.size(0), 1})) {
  INVARIANT(logits.scalar_type() == at::kFloat);
  const std::int64_t vocabulary = logits.size(1);
  if (run_length == 0) run_length = vocabulary;
  const std::int64_t runs = divide_rounding_up(vocabulary, run_length);
  largest = at::empty({logits.size(0), runs}, logits.options());
  mass = at::empty(largest.sizes(), logits.options());
  kernel = {matrix_of(logits),
            matrix_of(temperatures),
            memory_of<float>(largest).data(),
            memory_of<float>(mass).data(),
            static_cast<int>(vocabulary),
            static_cast<int>(run_length),
            static_cast<int>(runs)};
  run_rows(kernel, mass.numel(), run_length, logits);
}

TokenDistribution::TokenDistribution(at::Tensor logits, const at::Tensor& temperatures,
                                     std::int64_t run_length)
    : runs_(std::move(logits), temperatures, run_length),
      largest_(runs_.largest.amax(1, /*keepdim=*/true)),
      shares_(runs_.largest.sub(largest_).div_(runs_.temperatures).exp_().mul_(runs_.mass)),
      total_(shares_.sum(1, /*keepdim=*/true)) {}

at::Tensor TokenDistribution::logprobs(const at::Tensor& tokens) const {
  return runs_.logits.gather(1, tokens).sub(largest_).div_(runs_.temperatures).sub_(total_.log());
}

at::Tensor TokenDistribution::entropies() {
  INVARIANT(runs_.kernel.runs == 1);
  const at::Tensor& logits = runs_.logits;
  entropies_ = at::empty({logits.size(0)}, logits.options());
  run_rows(kernels::SoftmaxEntropy{runs_.kernel, memory_of<float>(entropies_).data()},
           logits.size(0), logits.size(1), logits);
  return entropies_.detach();
}

at::Tensor TokenDistribution::backward(at::ScalarType type, const at::Tensor& targets,
                                       const at::Tensor& grads,
                                       const at::Tensor& entropy_grads) && {
  INVARIANT(runs_.kernel.runs == 1 && (entropies_.defined() || !entropy_grads.defined()));
  const at::Tensor logits = std::move(runs_.logits);
  at::Tensor gradient =
      type == at::kFloat ? logits : at::empty(logits.sizes(), logits.options().dtype(type));
  kernels::SoftmaxBackward kernel{runs_.kernel, matrix_of(gradient),
                                  memory_of<std::int64_t>(targets).data(),
                                  memory_of<float>(grads).data()};
  if (entropy_grads.defined()) {
    kernel.entropies = memory_of<float>(entropies_).data();
    kernel.entropy_grads = memory_of<float>(entropy_grads).data();
  }
  run_rows(kernel, logits.size(0), logits.size(1), gradient);
  return gradient;
}

}  // namespace sluice
