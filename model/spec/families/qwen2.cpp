#include "model/spec/families/common.h"

namespace sluice::families {

// Qwen2 and Qwen2.5 are Llama with a bias on the queries, keys and values.
ModelSpec qwen2(const ModelConfig& config) {
  AttentionSpec attention = read_attention(config);
  attention.qkv_bias = true;
  return read_dense_model(config, attention, read_mlp(config), /*default_context=*/32768);
}

}  // namespace sluice::families
