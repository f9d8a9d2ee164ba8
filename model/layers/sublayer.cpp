#include "model/layers/sublayer.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>

#include "model/ops/determinism.h"
#include "model/ops/functional.h"
#include "model/tensors/params.h"

namespace sluice {
namespace {

// An adapter is never merged into its matrix, where bfloat16 would round the small change away.
at::Tensor through_adapter(const at::Tensor& input, const Adapter<at::Tensor>& adapter,
                           const Adapter<at::Tensor>& grads, std::int64_t outputs) {
  auto parts = ops::linear(input, {adapter.lora_a, {}, grads.lora_a})
                   .mul(adapter.scale)
                   .chunk(std::ssize(adapter.lora_b), 1);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    parts[i] = ops::linear(
        parts[i], {adapter.lora_b[i], {}, grads.lora_b.empty() ? at::Tensor() : grads.lora_b[i]});
    // Modules without an adapter get zeros.
    const std::int64_t start = adapter.first_rows[i];
    const std::int64_t next = i + 1 < parts.size() ? adapter.first_rows[i + 1] : outputs;
    const std::array padding{i == 0 ? start : 0, next - start - parts[i].size(1)};
    if (padding[0] + padding[1] > 0) parts[i] = at::constant_pad_nd(parts[i], padding);
  }
  return parts.size() == 1 ? parts[0] : at::cat(parts, 1);
}

const Param<at::Tensor>& grad_of(const Sublayer& sublayer, int param) {
  static const Param<at::Tensor> untrained;
  return sublayer.grads.empty() ? untrained : sublayer.grads[param];
}

}  // namespace

at::Tensor Sublayer::linear(int param, const at::Tensor& input) const {
  const auto& [weight, bias, adapter] = weights[param];
  const Param<at::Tensor>& grad = grad_of(*this, param);
  const at::Tensor output = ops::linear(input, {weight, bias, grad.weight});
  return adapter.lora_b.empty()
             ? output
             : output + through_adapter(input, adapter, grad.adapter, weight.size(0));
}

at::Tensor Sublayer::experts(int param, const at::Tensor& input,
                             const ops::ExpertRows& rows) const {
  const auto& [weight, bias, adapter] = weights[param];
  const Param<at::Tensor>& grad = grad_of(*this, param);
  const auto by_expert = [&](const at::Tensor& stacked) {
    return stacked.defined() ? stacked.unflatten(0, {rows.experts(), -1}) : stacked;
  };
  at::Tensor output =
      ops::grouped_linear(input, {by_expert(weight), {}, by_expert(grad.weight)}, rows);
  if (adapter.lora_b.empty()) return output;

  const at::Tensor narrow = ops::grouped_linear(
      input, {by_expert(adapter.lora_a), {}, by_expert(grad.adapter.lora_a)}, rows);
  ops::LinearWeights lora_b{lora_b_by_expert(adapter.lora_b[0], rows.experts()).contiguous()};
  if (!grad.adapter.lora_b.empty())
    lora_b.weight_grad = lora_b_by_expert(grad.adapter.lora_b[0], rows.experts());
  return output + ops::grouped_linear(narrow * adapter.scale, lora_b, rows);
}

at::Tensor Sublayer::rms_norm(int param, const at::Tensor& input) const {
  const at::Tensor& weight = weights[param].weight;
  return weight.defined() ? ops::rms_norm(input, weight, norm) : input;
}

std::pair<at::Tensor, at::Tensor> Sublayer::add_rms_norm(int param, const at::Tensor& residual,
                                                         const at::Tensor& update,
                                                         double scale) const {
  const at::Tensor& weight = weights[param].weight;
  if (weight.defined() && scale == 1) return ops::add_rms_norm(residual, update, weight, norm);
  const at::Tensor sum = ops::add_scaled(residual, update, scale);
  return {sum, rms_norm(param, sum)};
}

}  // namespace sluice
