#include "model/layers/attention.h"

namespace sluice {

at::Tensor mix(const AttentionSpec& spec, const Sublayer& params, const at::Tensor& input,
               const ForwardContext& context) {
  using enum AttentionSpec::Param;
  const auto qkv = params.linear(kQkv, params.rms_norm(kInputNorm, input))
                       .unflatten(1, {-1, spec.head_dim})
                       .split_with_sizes({spec.heads, spec.kv_heads, spec.kv_heads}, 1);
  const at::Tensor queries = spec.qk_norm ? params.rms_norm(kQueryNorm, qkv[0]) : qkv[0];
  const at::Tensor keys = spec.qk_norm ? params.rms_norm(kKeyNorm, qkv[1]) : qkv[1];
  const at::Tensor attended = context.attend(context.rope(queries), context.rope(keys), qkv[2]);
  if (context.wants_nothing()) return context.wanted(input);
  return params.linear(kOutput, context.wanted(attended.flatten(1)));
}

}  // namespace sluice
