#include "model/spec/readers/common.h"

namespace sluice::families {
namespace {

DeltaNetSpec read_delta_net(const ModelConfig& config) {
  constexpr int kMaxTaps = 8;
  const DeltaNetSpec spec{config.size("linear_num_key_heads", kMaxHeads, 16),
                          config.size("linear_num_value_heads", kMaxHeads, 32),
                          config.size("linear_key_head_dim", kMaxHeads, 128),
                          config.size("linear_value_head_dim", kMaxHeads, 128),
                          config.size("linear_conv_kernel_dim", kMaxTaps, 4)};
  if (spec.value_heads % spec.key_heads != 0)
    config.reject("linear_num_key_heads", "it must divide linear_num_value_heads");
  if (spec.conv_taps == 1) config.reject("linear_conv_kernel_dim", "it must be at least 2");
  return spec;
}

// Qwen3.5 mixes tokens with Gated DeltaNet, and by default with gated attention in every fourth
// layer. Its norms are zero-centred. For text, its multimodal rotary embedding is the plain one.
ModelSpec read_qwen3_5(const ModelConfig& file, const std::variant<MlpSpec, MoeSpec>& ffn) {
  const ModelConfig config = file.with_defaults(
      {{"head_dim", 256}, {"max_position_embeddings", 32768}, {"partial_rotary_factor", 0.25}});
  config.only("hidden_act", "silu");
  config.only("attn_output_gate", true);
  AttentionSpec attention = read_heads(config);
  attention.rope = read_partial_rope(config, attention.head_dim);
  attention.qk_norm = QkNorm::kEachHead;
  attention.qkv_bias = attention.output_bias = config.flag("attention_bias");
  attention.output_gate = true;

  ModelSpec model = read_model(config, attention, ffn);
  model.final_norm.zero_centered = true;
  model.names.untrained = {"model.visual.", "mtp."};
  const std::vector<bool> is_linear = read_layer_types(config, "linear_attention", [&](int layer) {
    return (layer + 1) % config.size("full_attention_interval", kMaxLayers, 4) != 0;
  });
  for (int layer = 0; layer < model.layer_count(); ++layer) {
    model.layers[layer].norm = model.final_norm;
    if (is_linear[layer]) model.layers[layer].mixer = read_delta_net(config);
  }
  if (count_layers(model, CacheKind::kFull) == 0)
    config.reject("layer_types", "Sluice needs at least one full_attention layer");
  return model;
}

ModelSpec beside_a_vision_tower(ModelSpec model) {
  model.names.body = model.names.loaded_body = "model.language_model.";
  return model;
}

}  // namespace

ModelSpec qwen3_5_text(const ModelConfig& config) { return read_qwen3_5(config, read_mlp(config)); }

// Every layer has a mixture of experts, with one shared expert.
ModelSpec qwen3_5_moe_text(const ModelConfig& config) {
  config.only("mlp_only_layers", nlohmann::json::array());
  MoeSpec moe = read_moe(config, /*default_experts=*/256);
  moe.normalizes = true;
  moe.shared_intermediate = config.size("shared_expert_intermediate_size", kMaxWidth, 512);
  return read_qwen3_5(config, moe);
}

// These two read the published checkpoints.
ModelSpec qwen3_5(const ModelConfig& config) {
  return beside_a_vision_tower(qwen3_5_text(text_config_of(config)));
}
ModelSpec qwen3_5_moe(const ModelConfig& config) {
  return beside_a_vision_tower(qwen3_5_moe_text(text_config_of(config)));
}

}  // namespace sluice::families
