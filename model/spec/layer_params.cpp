#include "model/spec/layer_params.h"

#include <fmt/format.h>

#include <utility>

namespace sluice {
namespace {

using Params = std::vector<ParamSpec>;
using Parts = std::vector<ParamSpec::Part>;

ParamSpec linear(Parts parts, std::int64_t inputs, bool has_bias = false) {
  return {ParamSpec::kLinear, std::move(parts), {inputs}, has_bias};
}

ParamSpec norm_weight(const char* module, std::int64_t width, const NormSpec& norm) {
  return {ParamSpec::kSmall, {{module, width}}, {}, false, initializer_of(norm)};
}

// Returns a vector that belongs to no module of its own, so its name has no suffix.
ParamSpec bare_vector(const char* name, std::int64_t size, Initializer initializer) {
  return {ParamSpec::kSmall, {{name, size}}, {}, false, initializer, ""};
}

// Stacks the same `parts` of every expert.
ParamSpec of_each_expert(const MoeSpec& spec, const Parts& parts, std::int64_t inputs,
                         const char* peft_module) {
  ParamSpec param{.kind = ParamSpec::kExperts,
                  .row = {inputs},
                  .experts = spec.experts,
                  .peft_module = peft_module};
  for (std::int64_t expert = 0; expert < spec.experts; ++expert) {
    for (const ParamSpec::Part& part : parts)
      param.parts.push_back({fmt::format("mlp.experts.{}.{}", expert, part.module), part.rows});
  }
  return param;
}

// The norm after the mixer is called post_attention_layernorm, whichever sublayer it belongs to.
Params layer_norms(const LayerSpec& layer, std::int64_t hidden) {
  const auto norm_if = [&](bool is_present, const char* module) {
    return is_present ? norm_weight(module, hidden, layer.norm) : ParamSpec();
  };
  return {norm_if(layer.norms_inputs, "input_layernorm"),
          norm_if(layer.norms_outputs, "post_attention_layernorm"),
          norm_if(layer.norms_inputs,
                  layer.norms_outputs ? "pre_feedforward_layernorm" : "post_attention_layernorm"),
          norm_if(layer.norms_outputs, "post_feedforward_layernorm")};
}

// Each list is in the order of its spec's `Param` enum.
Params sublayer_params(const AttentionSpec& spec, std::int64_t hidden, const NormSpec& norm) {
  const std::int64_t queries = spec.heads * spec.head_dim;
  const std::int64_t keys = spec.kv_heads * spec.head_dim;
  const std::int64_t with_gates = spec.output_gate ? 2 * queries : queries;
  const Parts fused{{"self_attn.qkv_proj", with_gates + (2 * keys), {with_gates, keys, keys}}};
  const Parts apart{
      {"self_attn.q_proj", with_gates}, {"self_attn.k_proj", keys}, {"self_attn.v_proj", keys}};
  Params params{linear(spec.fused_qkv ? fused : apart, hidden, spec.qkv_bias),
                linear({{"self_attn.o_proj", hidden}}, queries, spec.output_bias)};
  if (spec.qk_norm == QkNorm::kNone) return params;
  const bool each_head = spec.qk_norm == QkNorm::kEachHead;
  params.push_back(norm_weight("self_attn.q_norm", each_head ? spec.head_dim : queries, norm));
  params.push_back(norm_weight("self_attn.k_norm", each_head ? spec.head_dim : keys, norm));
  return params;
}

Params sublayer_params(const DeltaNetSpec& spec, std::int64_t hidden, const NormSpec& norm) {
  const std::vector sections{spec.key_size(), spec.key_size(), spec.value_size()};
  return {
      linear({{"linear_attn.in_proj_qkv", spec.channels(), sections},
              {"linear_attn.in_proj_z", spec.value_size()},
              {"linear_attn.in_proj_b", spec.value_heads},
              {"linear_attn.in_proj_a", spec.value_heads}},
             hidden),
      linear({{"linear_attn.out_proj", hidden}}, spec.value_size()),
      {ParamSpec::kSmall, {{"linear_attn.conv1d", spec.channels(), sections}}, {1, spec.conv_taps}},
      bare_vector("linear_attn.A_log", spec.value_heads, Initializer::kLogUniform),
      bare_vector("linear_attn.dt_bias", spec.value_heads, Initializer::kOnes),
      norm_weight("linear_attn.norm", spec.value_dim, {norm.epsilon})};
}

Params sublayer_params(const MlpSpec& spec, std::int64_t hidden, const NormSpec& /*norm*/) {
  const Parts fused{
      {"mlp.gate_up_proj", 2 * spec.intermediate, {spec.intermediate, spec.intermediate}}};
  const Parts apart{{"mlp.gate_proj", spec.intermediate}, {"mlp.up_proj", spec.intermediate}};
  return {linear(spec.fused_gate_up ? fused : apart, hidden, spec.bias),
          linear({{"mlp.down_proj", hidden}}, spec.intermediate, spec.bias)};
}

// PEFT wraps the experts' module once for each adapted tensor, so the first one's adapter lies in
// the wrapper's `base_layer`.
Params sublayer_params(const MoeSpec& spec, std::int64_t hidden, const NormSpec& /*norm*/) {
  Params params{
      {ParamSpec::kGating, {{"mlp.gate", spec.experts}}, {hidden}},
      of_each_expert(spec, {{"gate_proj", spec.intermediate}, {"up_proj", spec.intermediate}},
                     hidden, "mlp.experts.base_layer"),
      of_each_expert(spec, {{"down_proj", hidden}}, spec.intermediate, "mlp.experts")};
  const std::int64_t shared = spec.shared_intermediate;
  if (shared == 0) return params;
  params.push_back(linear(
      {{"mlp.shared_expert.gate_proj", shared}, {"mlp.shared_expert.up_proj", shared}}, hidden));
  params.push_back(linear({{"mlp.shared_expert.down_proj", hidden}}, shared));
  params.push_back({ParamSpec::kGating, {{"mlp.shared_expert_gate", 1}}, {hidden}});
  return params;
}

}  // namespace

std::string target_name(const std::string& module) {
  return module.find(".experts") != std::string::npos ? "experts"
                                                      : module.substr(module.rfind('.') + 1);
}

LayerParams<ParamSpec> params_of(const LayerSpec& layer, std::int64_t hidden) {
  LayerParams<ParamSpec> params{layer_norms(layer, hidden)};
  const auto append = [&](const auto& sublayer) {
    for (ParamSpec& param : sublayer_params(sublayer, hidden, layer.norm))
      params.all.push_back(std::move(param));
  };
  std::visit(append, layer.mixer);
  params.ffn_start = params.all.size();
  std::visit(append, layer.ffn);
  return params;
}

}  // namespace sluice
