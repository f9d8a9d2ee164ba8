#include "model/spec/families/common.h"

namespace sluice::families {
namespace {

constexpr std::int64_t kMaxWidth = 1 << 20;
constexpr std::int64_t kMaxContext = 1 << 24;
constexpr std::int64_t kMaxLayers = 1024;
constexpr std::int64_t kMaxHeads = 1024;

// Models on the hub have rope_theta and rope_scaling, whereas transformers 5 saves rope_parameters.
RopeSpec read_rope(const ModelConfig& config) {
  config.only("partial_rotary_factor", 1);
  config.only("rope_interleaved", false);
  const ModelConfig rope =
      config.within(config.get("rope_scaling").empty() ? "rope_parameters" : "rope_scaling");
  rope.only("partial_rotary_factor", 1);
  const double theta = rope.positive("rope_theta", config.get("rope_theta", 10000));
  const char* type_key = rope.get("rope_type").is_null() ? "type" : "rope_type";
  const nlohmann::json type = rope.get(type_key, "default");
  if (type == "default") return {theta};
  if (type != "llama3") rope.reject(type_key, "the only RoPE scaling in Sluice is llama3");
  return {theta, Llama3Scaling{rope.positive("factor"), rope.positive("low_freq_factor"),
                               rope.positive("high_freq_factor"),
                               rope.positive("original_max_position_embeddings",
                                             config.get("max_position_embeddings"))}};
}

}  // namespace

AttentionSpec read_attention(const ModelConfig& config, std::optional<int> default_head_dim) {
  config.only("attention_dropout", 0);
  config.only("use_sliding_window", false);
  config.only("is_causal", true);
  for (const nlohmann::json& layer : config.get("layer_types")) {
    if (layer != "full_attention") config.reject("layer_types", "Sluice has only full_attention");
  }
  const std::int64_t hidden = config.size("hidden_size", kMaxWidth);
  const std::int64_t heads = config.size("num_attention_heads", kMaxHeads);
  const AttentionSpec attention{
      heads, config.size("num_key_value_heads", kMaxHeads, heads),
      config.size("head_dim", kMaxHeads, default_head_dim.value_or(hidden / heads)),
      read_rope(config)};
  if (heads % attention.kv_heads != 0)
    config.reject("num_key_value_heads", "it must divide num_attention_heads");
  if (attention.head_dim % 2 != 0) config.reject("head_dim", "a head's size must be even");
  return attention;
}

MlpSpec read_mlp(const ModelConfig& config) {
  config.only("hidden_act", "silu");
  return {config.size("intermediate_size", kMaxWidth)};
}

ModelSpec read_dense_model(const ModelConfig& config, const AttentionSpec& attention,
                           const MlpSpec& mlp, int default_context) {
  ModelSpec model;
  model.vocabulary = config.size("vocab_size", kMaxWidth);
  model.context = config.size("max_position_embeddings", kMaxContext, default_context);
  model.hidden = config.size("hidden_size", kMaxWidth);
  model.final_norm = {config.positive("rms_norm_eps", 1e-6)};
  model.layers.assign(config.size("num_hidden_layers", kMaxLayers),
                      {attention, mlp, model.final_norm});
  model.tied = config.flag("tie_word_embeddings");
  model.init_deviation = config.positive("initializer_range", 0.02);
  if (const nlohmann::json padding = config.get("pad_token_id"); padding.is_number_integer())
    model.padding_token = padding.get<std::int64_t>() + (padding < 0 ? model.vocabulary : 0);
  return model;
}

}  // namespace sluice::families
