#include "model/layers/sublayer.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>

#include "model/ops/functional.h"

namespace sluice {
namespace {

// An adapter is never merged into its matrix, where bfloat16 would round the small change away.
at::Tensor through_adapter(const at::Tensor& input, const Adapter<at::Tensor>& adapter,
                           const Adapter<at::Tensor>& grads) {
  auto parts = ops::linear(input, {adapter.lora_a, {}, grads.lora_a})
                   .mul(adapter.scale)
                   .chunk(std::ssize(adapter.lora_b), 1);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    parts[i] = ops::linear(
        parts[i], {adapter.lora_b[i], {}, grads.lora_b.empty() ? at::Tensor() : grads.lora_b[i]});
  }
  return parts.size() == 1 ? parts[0] : at::cat(parts, 1);
}

}  // namespace

at::Tensor Sublayer::linear(int param, const at::Tensor& input) const {
  static const Param<at::Tensor> untrained;
  const auto& [weight, bias, adapter] = weights[param];
  const Param<at::Tensor>& grad = grads.empty() ? untrained : grads[param];
  const at::Tensor output = ops::linear(input, {weight, bias, grad.weight});
  return adapter.lora_b.empty() ? output : output + through_adapter(input, adapter, grad.adapter);
}

at::Tensor Sublayer::rms_norm(int param, const at::Tensor& input) const {
  return ops::rms_norm(input, weights[param].weight, norm.epsilon);
}

}  // namespace sluice
