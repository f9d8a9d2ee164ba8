#include "model/spec/readers/common.h"

namespace sluice::families {

// Mistral is Llama without biases, and with an optional sliding window in every layer.
ModelSpec mistral(const ModelConfig& file) {
  const ModelConfig config = file.with_defaults(
      {{"num_key_value_heads", 8}, {"max_position_embeddings", 131072}, {"sliding_window", 4096}});
  config.only("layer_types", nullptr);  // With these, `transformers` loads another family.
  AttentionSpec attention = read_attention(config);
  attention.window = read_window(config);
  return read_model(config, attention, read_mlp(config));
}

}  // namespace sluice::families
