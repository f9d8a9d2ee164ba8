#include "model/spec/readers/common.h"

#include <fmt/format.h>

#include <algorithm>

namespace sluice::families {
namespace {

constexpr std::int64_t kMaxContext = 1 << 24;
constexpr std::int64_t kMaxExperts = 1023;  // LibTorch's grouped matmul takes no more on a GPU.

std::int64_t read_context(const ModelConfig& config) {
  const std::int64_t context = config.size("max_position_embeddings", kMaxContext, 2048);
  return std::min(context, long_rope_context(config).value_or(context));
}

}  // namespace

AttentionSpec read_heads(const ModelConfig& config) {
  config.only("attention_dropout", 0);
  config.only("is_causal", true);
  const std::int64_t hidden = config.size("hidden_size", kMaxWidth);
  const std::int64_t heads = config.size("num_attention_heads", kMaxHeads);
  const AttentionSpec attention{heads, config.size("num_key_value_heads", kMaxHeads, heads),
                                config.size("head_dim", kMaxHeads, hidden / heads)};
  if (heads % attention.kv_heads != 0)
    config.reject("num_key_value_heads", "it must divide num_attention_heads");
  if (attention.head_dim % 2 != 0) config.reject("head_dim", "a head's size must be even");
  return attention;
}

AttentionSpec read_attention(const ModelConfig& config) {
  AttentionSpec attention = read_heads(config);
  attention.rope = read_rope(config, attention.head_dim);
  return attention;
}

void refuse_windows(const ModelConfig& config) {
  config.only("use_sliding_window", false);
  for (const nlohmann::json& type : config.get("layer_types")) {
    if (type != "full_attention")
      config.reject("layer_types", "this family has only full_attention");
  }
}

std::optional<std::int64_t> read_window(const ModelConfig& config) {
  if (!config.has("sliding_window")) return std::nullopt;
  const std::int64_t window = config.size("sliding_window", kMaxContext);
  return window < read_context(config) ? std::optional(window) : std::nullopt;
}

std::vector<bool> read_layer_types(const ModelConfig& config, const char* special,
                                   const std::function<bool(int)>& by_default) {
  const std::int64_t count = config.size("num_hidden_layers", kMaxLayers);
  std::vector<bool> is_special;
  if (!config.has("layer_types")) {
    for (int layer = 0; layer < count; ++layer) is_special.push_back(by_default(layer));
    return is_special;
  }
  for (const nlohmann::json& type : config.list("layer_types", count)) {
    if (type != special && type != "full_attention")
      config.reject("layer_types",
                    fmt::format("this family has only full_attention and {}", special));
    is_special.push_back(type == special);
  }
  return is_special;
}

void read_qwen_windows(const ModelConfig& config, ModelSpec& model) {
  const bool slides = config.flag("use_sliding_window");
  const nlohmann::json first = config.get("max_window_layers", 28);
  if (!first.is_number_integer()) config.reject("max_window_layers", "it must be a whole number");
  const std::vector<bool> is_sliding = read_layer_types(
      config, "sliding_attention", [&](int layer) { return slides && layer >= first; });
  for (int layer = 0; layer < model.layer_count(); ++layer) {
    if (!is_sliding[layer]) continue;
    if (!slides) config.reject("layer_types", "use_sliding_window is false");
    attention_of(model, layer).window =
        read_window(config.with_defaults({{"sliding_window", 4096}}));
  }
}

MlpSpec read_mlp(const ModelConfig& config, const char* activation_key) {
  const nlohmann::json activation = config.get(activation_key, "silu");
  if (activation != "silu" && activation != "gelu_pytorch_tanh")
    config.reject(activation_key, "Sluice implements only silu and gelu_pytorch_tanh");
  return {.intermediate = config.size("intermediate_size", kMaxWidth),
          .activation = activation == "silu" ? Activation::kSilu : Activation::kGeluTanh};
}

MoeSpec read_moe(const ModelConfig& config, int default_experts) {
  config.only("hidden_act", "silu");
  const char* experts_key = config.has("num_local_experts") ? "num_local_experts" : "num_experts";
  const std::int64_t experts = config.size(experts_key, kMaxExperts, default_experts);
  return {experts, config.size("num_experts_per_tok", experts, 8),
          config.size("moe_intermediate_size", kMaxWidth)};
}

ModelSpec read_model(const ModelConfig& config, const AttentionSpec& attention,
                     const std::variant<MlpSpec, MoeSpec>& ffn) {
  ModelSpec model;
  model.vocabulary = config.size("vocab_size", kMaxWidth);
  model.context = read_context(config);
  model.has_long_rope = long_rope_context(config).has_value();
  model.hidden = config.size("hidden_size", kMaxWidth);
  model.final_norm = {config.positive("rms_norm_eps", 1e-6)};
  model.layers.assign(config.size("num_hidden_layers", kMaxLayers),
                      {attention, ffn, model.final_norm});
  model.tied = config.flag("tie_word_embeddings");
  model.init_deviation = config.positive("initializer_range", 0.02);
  if (const nlohmann::json padding = config.get("pad_token_id"); padding.is_number_integer())
    model.padding_token = padding.get<std::int64_t>() + (padding < 0 ? model.vocabulary : 0);
  return model;
}

// The outer config decides whether the head is tied, since the outer model owns the head.
ModelConfig text_config_of(const ModelConfig& config) {
  if (!config.has("text_config"))
    config.reject("text_config", "it must describe the language model");
  const ModelConfig text = config.within("text_config");
  text.only("quantization_config", nullptr);
  constexpr auto kTied = "tie_word_embeddings";
  return config.has(kTied) ? text.with(kTied, config.get(kTied)) : text;
}

}  // namespace sluice::families
