#include "model/spec/readers/common.h"

namespace sluice::families {

// Granite is Llama with four constant factors: on the embeddings, the attention scores, each
// sublayer's result and the logits.
ModelSpec granite(const ModelConfig& config) {
  refuse_windows(config);
  AttentionSpec attention = read_attention(config);
  attention.qkv_bias = attention.output_bias = config.flag("attention_bias");
  attention.score_scale = config.positive("attention_multiplier", 1);
  MlpSpec mlp = read_mlp(config);
  mlp.bias = config.flag("mlp_bias");
  ModelSpec model = read_model(config, attention, mlp);
  model.embedding_scale = config.positive("embedding_multiplier", 1);
  model.logit_scale = 1 / config.positive("logits_scaling", 1);
  for (LayerSpec& layer : model.layers)
    layer.residual_scale = config.positive("residual_multiplier", 1);
  return model;
}

}  // namespace sluice::families
