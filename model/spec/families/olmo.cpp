#include "model/spec/readers/common.h"

namespace sluice::families {
namespace {

// OLMo norms each sublayer's output in place of its input, and norms the queries and the keys
// across all heads. The result has no rotary embedding.
ModelSpec read_olmo(const ModelConfig& file) {
  const ModelConfig config = file.with_defaults({{"rms_norm_eps", 1e-5}, {"pad_token_id", 1}});
  AttentionSpec attention = read_heads(config);
  attention.qk_norm = QkNorm::kAllHeads;
  attention.qkv_bias = attention.output_bias = config.flag("attention_bias");
  ModelSpec model = read_model(config, attention, read_mlp(config));
  for (LayerSpec& layer : model.layers) {
    layer.norms_inputs = false;
    layer.norms_outputs = true;
  }
  return model;
}

}  // namespace

ModelSpec olmo2(const ModelConfig& config) {
  refuse_windows(config);
  ModelSpec model = read_olmo(config);
  const RopeSpec rope = read_rope(config, model.attention().head_dim);
  for (int layer = 0; layer < model.layer_count(); ++layer) attention_of(model, layer).rope = rope;
  return model;
}

// OLMo 3 adds a sliding window, by default to three layers in four.
ModelSpec olmo3(const ModelConfig& file) {
  const ModelConfig config = file.with_defaults({{"rope_theta", 5e5}, {"sliding_window", 4096}});
  ModelSpec model = read_olmo(config);
  const std::vector<bool> is_sliding =
      read_layer_types(config, "sliding_attention", [](int layer) { return layer % 4 != 3; });
  for (int layer = 0; layer < model.layer_count(); ++layer) {
    AttentionSpec& attention = attention_of(model, layer);
    // As in `transformers`, a top-level rope_theta is for the full layers alone.
    const ModelConfig own = is_sliding[layer] ? config.with("rope_theta", 5e5) : config;
    attention.rope = read_rope(with_rope_of(own, is_sliding[layer]), attention.head_dim);
    if (is_sliding[layer]) attention.window = read_window(config);
  }
  return model;
}

}  // namespace sluice::families
