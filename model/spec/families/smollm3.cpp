#include "model/spec/readers/common.h"

namespace sluice::families {

// SmolLM3 is Llama in which some layers, by default every fourth, have no rotary embedding.
ModelSpec smollm3(const ModelConfig& file) {
  const ModelConfig config = file.with_defaults({{"num_key_value_heads", 4},
                                                 {"max_position_embeddings", 32768},
                                                 {"rope_theta", 2e6},
                                                 {"pad_token_id", 128004},
                                                 {"tie_word_embeddings", true}});
  AttentionSpec attention = read_attention(config);
  attention.qkv_bias = attention.output_bias = config.flag("attention_bias");
  MlpSpec mlp = read_mlp(config);
  mlp.bias = config.flag("mlp_bias");
  ModelSpec model = read_model(config, attention, mlp);

  // Despite its name, no_rope_layers has a 1 for each layer that does rotate.
  const auto lacks_rope = [&](int layer) {
    if (config.has("no_rope_layers"))
      return config.list("no_rope_layers", model.layer_count())[layer] == 0;
    return (layer + 1) % config.size("no_rope_layer_interval", kMaxLayers, 4) == 0;
  };
  const std::vector<bool> is_sliding = read_layer_types(
      config, "sliding_attention",
      [&](int layer) { return config.flag("use_sliding_window") && lacks_rope(layer); });
  for (int layer = 0; layer < model.layer_count(); ++layer) {
    if (lacks_rope(layer)) attention_of(model, layer).rope.reset();
    if (is_sliding[layer]) attention_of(model, layer).window = read_window(config);
  }
  return model;
}

}  // namespace sluice::families
