#include "model/spec/families/common.h"

namespace sluice::families {

// Qwen3 is Llama with a norm on each head's query and key. Its head_dim is independent of the
// hidden size.
ModelSpec qwen3(const ModelConfig& config) {
  AttentionSpec attention = read_attention(config, /*default_head_dim=*/128);
  attention.qk_norm = true;
  attention.qkv_bias = attention.output_bias = config.flag("attention_bias");
  return read_dense_model(config, attention, read_mlp(config), /*default_context=*/32768);
}

}  // namespace sluice::families
