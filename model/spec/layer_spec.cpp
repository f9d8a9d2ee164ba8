#include "model/spec/layer_spec.h"

namespace sluice {
namespace {

// Each list is in the order of its spec's `Param` enum.
std::vector<ParamSpec> sublayer_params(const AttentionSpec& spec, std::int64_t hidden) {
  const std::int64_t queries = spec.heads * spec.head_dim;
  const std::int64_t keys = spec.kv_heads * spec.head_dim;
  std::vector<ParamSpec> params{
      {.modules = {{"input_layernorm", hidden}}},
      {{{"self_attn.q_proj", queries}, {"self_attn.k_proj", keys}, {"self_attn.v_proj", keys}},
       hidden,
       spec.qkv_bias},
      {{{"self_attn.o_proj", hidden}}, queries, spec.output_bias}};
  if (spec.qk_norm) {
    params.push_back({.modules = {{"self_attn.q_norm", spec.head_dim}}});
    params.push_back({.modules = {{"self_attn.k_norm", spec.head_dim}}});
  }
  return params;
}

std::vector<ParamSpec> sublayer_params(const MlpSpec& spec, std::int64_t hidden) {
  return {{.modules = {{"post_attention_layernorm", hidden}}},
          {{{"mlp.gate_proj", spec.intermediate}, {"mlp.up_proj", spec.intermediate}},
           hidden,
           spec.bias},
          {{{"mlp.down_proj", hidden}}, spec.intermediate, spec.bias}};
}

}  // namespace

LayerParams<ParamSpec> params_of(const LayerSpec& layer, std::int64_t hidden) {
  const auto list = [&](const auto& sublayer) { return sublayer_params(sublayer, hidden); };
  LayerParams<ParamSpec> params{std::visit(list, layer.mixer)};
  params.mixer_count = params.all.size();
  for (const ParamSpec& param : std::visit(list, layer.ffn)) params.all.push_back(param);
  return params;
}

CacheSpec cache_spec(const LayerSpec& layer) {
  const auto& attention = std::get<AttentionSpec>(layer.mixer);
  return {attention.kv_heads, attention.head_dim};
}

}  // namespace sluice
