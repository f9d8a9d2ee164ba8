#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "model/spec/model_spec.h"
#include "model/spec/readers/model_config.h"
#include "model/spec/readers/rope.h"

// Readers for the config.json fields that Llama and its relatives spell alike. Each reader refuses,
// by name, a value that changes the mathematics and that Sluice does not implement. Defaults follow
// `transformers`, and a family passes those that are its own to ModelConfig::with_defaults.
namespace sluice::families {

inline constexpr std::int64_t kMaxWidth = 1 << 20;
inline constexpr std::int64_t kMaxHeads = 1024;
inline constexpr std::int64_t kMaxLayers = 1024;

// The result has no rotation, window, biases or QK norm.
AttentionSpec read_heads(const ModelConfig& config);
AttentionSpec read_attention(const ModelConfig& config);  // The same, with `read_rope`.

// Refuses the fields that ask for a sliding window, in a family that has none.
void refuse_windows(const ModelConfig& config);

// Returns sliding_window, or nothing if that is null or covers the whole context.
std::optional<std::int64_t> read_window(const ModelConfig& config);

// Returns, for each layer, whether layer_types gives it the type `special` rather than
// full_attention. If the config has no such list, `by_default` decides from the layer's index.
std::vector<bool> read_layer_types(const ModelConfig& config, const char* special,
                                   const std::function<bool(int)>& by_default);

// Qwen's use_sliding_window gives the window to the layers from max_window_layers on.
void read_qwen_windows(const ModelConfig& config, ModelSpec& model);

// The result has no biases. `activation_key` is the field that names the activation.
MlpSpec read_mlp(const ModelConfig& config, const char* activation_key = "hidden_act");

// Reads the experts of Qwen's mixtures. The result has no shared expert, and does not normalize.
MoeSpec read_moe(const ModelConfig& config, int default_experts);

// Reads a model whose layers all have this attention and this feed-forward network. A family may
// then change single layers.
ModelSpec read_model(const ModelConfig& config, const AttentionSpec& attention,
                     const std::variant<MlpSpec, MoeSpec>& ffn);

// Returns the config of a multimodal model's language model.
ModelConfig text_config_of(const ModelConfig& config);

inline AttentionSpec& attention_of(ModelSpec& model, int layer) {
  return std::get<AttentionSpec>(model.layers[layer].mixer);
}

}  // namespace sluice::families
