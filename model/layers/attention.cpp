#include "model/layers/attention.h"

#include <ATen/TensorOperators.h>

#include <cmath>

#include "kernels/choice.h"
#include "model/ops/determinism.h"
#include "model/ops/functional.h"
#include "model/spec/working_set.h"

namespace sluice {
namespace {

// What attention takes. The gates are undefined unless the layer has an output gate.
struct AttentionInputs {
  at::Tensor queries;
  at::Tensor keys;
  at::Tensor values;
  at::Tensor gates{};
};

// Every attention kernel divides the scores by sqrt(head_dim), so any other scale goes to the
// queries.
double query_scale(const AttentionSpec& spec) {
  return spec.score_scale ? *spec.score_scale * std::sqrt(spec.head_dim) : 1;
}

AttentionInputs project(const AttentionSpec& spec, const Sublayer& params, const at::Tensor& input,
                        const ForwardContext& context) {
  using enum AttentionSpec::Param;
  const std::int64_t query_heads = spec.output_gate ? 2 * spec.heads : spec.heads;
  const Tensors qkv = params.linear(kQkv, input)
                          .unflatten(1, {-1, spec.head_dim})
                          .split_with_sizes({query_heads, spec.kv_heads, spec.kv_heads}, 1);
  AttentionInputs x{qkv[0], qkv[1], qkv[2]};
  if (spec.output_gate) {
    const Tensors halves = qkv[0].unflatten(1, {-1, 2}).unbind(2);
    x.queries = halves[0].contiguous();
    x.gates = halves[1];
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
    if (!spec.rope) return heads;
    const RotaryEmbeddings::Tables& tables = context.rope.of(*spec.rope);
    return ops::rotate(heads, tables.cos, tables.sin);
  };
  x.queries = norm_and_rotate(x.queries, kQueryNorm);
  if (query_scale(spec) != 1) x.queries = x.queries * query_scale(spec);
  x.keys = norm_and_rotate(x.keys, kKeyNorm);
  if (!context.kv_cache) return x;
  context.kv_cache->write(x.keys, x.values);
  return {x.queries, context.kv_cache->keys, context.kv_cache->values, x.gates};
}

// Gives the same result as `project`, with one kernel after the matmul.
AttentionInputs project_fused(const AttentionSpec& spec, const Sublayer& params,
                              const at::Tensor& input, const RotaryEmbeddings& rope,
                              const KvCache& cache) {
  using enum AttentionSpec::Param;
  const auto& [weight, bias, adapter] = params.weights[kQkv];
  // The bias is added before an adapter's result, so with an adapter it cannot wait for the kernel.
  const bool has_adapter = !adapter.lora_b.empty();
  QkvSteps steps{.bias = has_adapter ? at::Tensor() : bias,
                 .norm = params.norm,
                 .query_scale = query_scale(spec)};
  if (spec.qk_norm == QkNorm::kEachHead) {
    steps.query_norm = params.weights[kQueryNorm].weight;
    steps.key_norm = params.weights[kKeyNorm].weight;
  }
  if (spec.rope) {
    steps.cos = rope.of(*spec.rope).cos;
    steps.sin = rope.of(*spec.rope).sin;
  }
  const at::Tensor qkv = has_adapter ? params.linear(kQkv, input) : ops::linear(input, {weight});
  return {cache.write_fused(qkv, steps), cache.keys, cache.values};
}

}  // namespace

at::Tensor mix(const AttentionSpec& spec, const Sublayer& params, const at::Tensor& input,
               const ForwardContext& context) {
  const auto [queries, keys, values, gates] =
      context.kv_cache && fused_qkv_takes(spec) && is_enabled(Kernel::kFusedQkv)
          ? project_fused(spec, params, input, context.rope, *context.kv_cache)
          : project(spec, params, input, context);
  at::Tensor attended = context.attend(queries, keys, values);
  if (context.wants_nothing()) return {};
  if (spec.output_gate) attended = attended * ops::sigmoid(gates);
  return params.linear(AttentionSpec::kOutput, context.wanted(attended.flatten(1)));
}

}  // namespace sluice
