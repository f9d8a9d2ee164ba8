#include "model/spec/readers/common.h"

namespace sluice::families {

// Qwen3 is Llama with a norm on each head's query and key. Its head_dim is independent of the
// hidden size.
ModelSpec qwen3(const ModelConfig& file) {
  const ModelConfig config =
      file.with_defaults({{"head_dim", 128}, {"max_position_embeddings", 32768}});
  AttentionSpec attention = read_attention(config);
  attention.qk_norm = QkNorm::kEachHead;
  attention.qkv_bias = attention.output_bias = config.flag("attention_bias");
  ModelSpec model = read_model(config, attention, read_mlp(config));
  read_qwen_windows(config, model);
  return model;
}

}  // namespace sluice::families
