#include "model/spec/readers/common.h"

namespace sluice::families {

// Reads Llama 2 and 3, and models of the same form such as SmolLM2. Their biases are optional.
ModelSpec llama(const ModelConfig& config) {
  refuse_windows(config);
  AttentionSpec attention = read_attention(config);
  attention.qkv_bias = attention.output_bias = config.flag("attention_bias");
  MlpSpec mlp = read_mlp(config);
  mlp.bias = config.flag("mlp_bias");
  return read_model(config, attention, mlp);
}

}  // namespace sluice::families
