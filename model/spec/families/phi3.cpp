#include "model/spec/readers/common.h"

namespace sluice::families {

// Phi-3 and Phi-4 are Llama with fused matrices. They may rotate only a part of each head, and may
// have a sliding window in every layer.
ModelSpec phi3(const ModelConfig& file) {
  const ModelConfig config = file.with_defaults({{"max_position_embeddings", 4096},
                                                 {"original_max_position_embeddings", 4096},
                                                 {"rms_norm_eps", 1e-5},
                                                 {"pad_token_id", 32000}});
  config.only("resid_pdrop", 0);
  config.only("embd_pdrop", 0);
  for (const char* key : {"rope_scaling", "rope_parameters"}) {
    const ModelConfig rope = config.within(key);
    if (rope.get("rope_type", rope.get("type")) == "yarn")
      config.reject(key, "in this family yarn stands for LongRoPE. Write longrope in its place");
  }
  AttentionSpec attention = read_heads(config);
  attention.rope = read_partial_rope(config, attention.head_dim);
  attention.window = read_window(config);
  attention.fused_qkv = true;
  MlpSpec mlp = read_mlp(config);
  mlp.fused_gate_up = true;
  return read_model(config, attention, mlp);
}

}  // namespace sluice::families
