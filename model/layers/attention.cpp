#include "model/layers/attention.h"

#include <ATen/TensorOperators.h>

#include <cmath>

namespace sluice {

at::Tensor mix(const AttentionSpec& spec, const Sublayer& params, const at::Tensor& input,
               const ForwardContext& context) {
  using enum AttentionSpec::Param;
  const std::int64_t query_heads = spec.output_gate ? 2 * spec.heads : spec.heads;
  Tensors qkv = params.linear(kQkv, input)
                    .unflatten(1, {-1, spec.head_dim})
                    .split_with_sizes({query_heads, spec.kv_heads, spec.kv_heads}, 1);
  at::Tensor gates;
  if (spec.output_gate) {
    const Tensors halves = qkv[0].unflatten(1, {-1, 2}).unbind(2);
    qkv[0] = halves[0].contiguous();
    gates = halves[1];
  }
  const auto norm_and_rotate = [&](at::Tensor heads, AttentionSpec::Param norm) {
    if (spec.qk_norm == QkNorm::kEachHead) heads = params.rms_norm(norm, heads);
    if (spec.qk_norm == QkNorm::kAllHeads) {
      const at::Tensor rows = heads.flatten(1);
      const at::Tensor normed = params.rms_norm(norm, rows);
      if (context.rank.count > 1)
        normed.mul_(context.rank.norm_correction(rows, params.norm.epsilon));
      heads = normed.view(heads.sizes());
    }
    return spec.rope ? context.rope(*spec.rope, heads) : heads;
  };
  at::Tensor queries = norm_and_rotate(qkv[0], kQueryNorm);
  // Every attention kernel divides the scores by sqrt(head_dim).
  const double extra_scale = spec.score_scale ? *spec.score_scale * std::sqrt(spec.head_dim) : 1;
  if (extra_scale != 1) queries = queries * extra_scale;

  at::Tensor attended = context.attend(queries, norm_and_rotate(qkv[1], kKeyNorm), qkv[2]);
  if (context.wants_nothing()) return {};
  if (spec.output_gate) attended = attended * gates.sigmoid();
  return params.linear(kOutput, context.wanted(attended.flatten(1)));
}

}  // namespace sluice
