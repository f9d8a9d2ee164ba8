#include "model/layers/moe.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/_embedding_bag_forward_only.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/searchsorted.h>

#include "model/ops/determinism.h"
#include "model/ops/functional.h"

namespace sluice {
namespace {

// Sorts the pairs of a token and one of its experts by expert, so that each expert's tokens take
// one matmul. Nothing here waits for the device, and no sum depends on the order of GPU threads.
class Dispatch {
 public:
  // `chosen` is [tokens, top_k].
  Dispatch(const at::Tensor& chosen, std::int64_t experts) : top_k_(chosen.size(1)) {
    const auto [sorted, order] = chosen.flatten().sort(/*stable=*/true, 0, /*descending=*/false);
    order_ = order;
    tokens_ = order.div(top_k_, "trunc");
    places_ = at::empty_like(order).scatter_(0, order, at::arange(order.numel(), order.options()));
    ends_ = at::searchsorted(sorted, at::arange(experts, sorted.options()), /*out_int32=*/true,
                             /*right=*/true);
  }

  [[nodiscard]] ops::ExpertRows expert_rows() const { return ops::ExpertRows(ends_); }

  // Sorts one value for each pair, [tokens, top_k], into [pairs, 1].
  [[nodiscard]] at::Tensor sorted(const at::Tensor& values) const {
    return values.flatten().index_select(0, order_).unsqueeze(1);
  }

  // Copies each token's row to each of its pairs, and sums each token's pairs. Each of the two is
  // the other's backward pass.
  [[nodiscard]] at::Tensor to_experts(const at::Tensor& rows) const {
    return differentiable(
        {rows}, [&] { return copied(rows); },
        [*this](const Tensors& /*x*/, const at::Tensor& gradient) {
          return Tensors{summed(gradient)};
        });
  }
  [[nodiscard]] at::Tensor to_tokens(const at::Tensor& pairs) const {
    return differentiable(
        {pairs}, [&] { return summed(pairs); },
        [*this](const Tensors& /*x*/, const at::Tensor& gradient) {
          return Tensors{copied(gradient)};
        });
  }

 private:
  [[nodiscard]] at::Tensor copied(const at::Tensor& rows) const {
    return rows.index_select(0, tokens_);
  }
  [[nodiscard]] at::Tensor summed(const at::Tensor& pairs) const {
    // An embedding bag gathers and sums in one pass, in float32.
    const at::Tensor starts = at::arange(0, places_.numel(), top_k_, places_.options());
    return std::get<0>(at::_embedding_bag_forward_only(pairs.detach(), places_, starts));
  }

  std::int64_t top_k_;
  at::Tensor order_;   // The index that each sorted pair has in the flattened `chosen`.
  at::Tensor places_;  // The inverse of `order_`.
  at::Tensor tokens_;  // The token of each sorted pair.
  at::Tensor ends_;
};

}  // namespace

at::Tensor feed_forward(const MoeSpec& spec, const Sublayer& params, const at::Tensor& input,
                        const ForwardContext& context) {
  using enum MoeSpec::Param;
  const at::Tensor logits = params.linear(kRouter, input).to(at::kFloat);
  const at::Tensor chosen = context.choose_experts(std::get<1>(logits.detach().topk(spec.top_k)));
  const at::Tensor weights =
      spec.normalizes ? logits.gather(1, chosen).softmax(1) : logits.softmax(1).gather(1, chosen);

  const Dispatch dispatch(chosen, spec.experts);
  const ops::ExpertRows rows = dispatch.expert_rows();
  // The weights are applied before the last matmul, where the rows are narrowest.
  const at::Tensor inner = ops::swiglu(params.experts(kGateUp, dispatch.to_experts(input), rows)) *
                           dispatch.sorted(weights).to(input.dtype());
  at::Tensor routed = dispatch.to_tokens(params.experts(kDown, inner, rows));
  if (spec.shared_intermediate == 0) return routed;
  const at::Tensor shared =
      params.linear(kSharedDown, ops::swiglu(params.linear(kSharedGateUp, input)));
  return routed + (ops::sigmoid(params.linear(kSharedGate, input)) * shared);
}

}  // namespace sluice
