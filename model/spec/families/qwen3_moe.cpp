#include <algorithm>

#include "model/spec/readers/common.h"

namespace sluice::families {

// Qwen3-MoE has Qwen3's attention, and a mixture of experts in place of the MLP. Its config may
// leave some layers dense.
ModelSpec qwen3_moe(const ModelConfig& file) {
  const ModelConfig config = file.with_defaults(
      {{"num_key_value_heads", 4}, {"max_position_embeddings", 32768}, {"sliding_window", 4096}});
  AttentionSpec attention = read_attention(config);
  attention.qk_norm = QkNorm::kEachHead;
  attention.qkv_bias = attention.output_bias = config.flag("attention_bias");
  if (config.flag("use_sliding_window")) attention.window = read_window(config);
  MoeSpec moe = read_moe(config, /*default_experts=*/128);
  moe.normalizes = config.flag("norm_topk_prob");

  ModelSpec model = read_model(config, attention, moe);
  const std::int64_t interval = config.size("decoder_sparse_step", kMaxLayers, 1);
  const nlohmann::json dense = config.get("mlp_only_layers");
  for (int layer = 0; layer < model.layer_count(); ++layer) {
    if ((layer + 1) % interval != 0 || std::count(dense.begin(), dense.end(), layer) > 0)
      model.layers[layer].ffn = read_mlp(config);
  }
  return model;
}

}  // namespace sluice::families
