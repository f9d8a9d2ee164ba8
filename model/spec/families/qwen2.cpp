#include "model/spec/readers/common.h"

namespace sluice::families {

// Qwen2 and Qwen2.5 are Llama with a bias on the queries, keys and values.
ModelSpec qwen2(const ModelConfig& file) {
  const ModelConfig config = file.with_defaults({{"max_position_embeddings", 32768}});
  AttentionSpec attention = read_attention(config);
  attention.qkv_bias = true;
  ModelSpec model = read_model(config, attention, read_mlp(config));
  read_qwen_windows(config, model);
  return model;
}

}  // namespace sluice::families
