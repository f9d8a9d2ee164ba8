#include <cmath>

#include "model/spec/readers/common.h"

namespace sluice::families {

// Gemma 3 has a zero-centred norm before and after each sublayer, and gates its MLP with GELU. By
// default five layers in six have a sliding window, and a rotary embedding of their own.
ModelSpec gemma3_text(const ModelConfig& file) {
  // The published configs leave out every field that has its default.
  const ModelConfig config = file.with_defaults({{"vocab_size", 262208},
                                                 {"hidden_size", 2304},
                                                 {"intermediate_size", 9216},
                                                 {"num_hidden_layers", 26},
                                                 {"num_attention_heads", 8},
                                                 {"num_key_value_heads", 4},
                                                 {"head_dim", 256},
                                                 {"hidden_activation", "gelu_pytorch_tanh"},
                                                 {"max_position_embeddings", 131072},
                                                 {"rope_theta", 1e6},
                                                 {"sliding_window", 4096},
                                                 {"pad_token_id", 0},
                                                 {"tie_word_embeddings", true}});
  config.only("use_bidirectional_attention", false);
  AttentionSpec attention = read_heads(config);
  attention.qk_norm = QkNorm::kEachHead;
  attention.qkv_bias = attention.output_bias = config.flag("attention_bias");
  attention.score_scale = 1 / std::sqrt(config.positive("query_pre_attn_scalar", 256));

  ModelSpec model = read_model(config, attention, read_mlp(config, "hidden_activation"));
  model.final_norm.zero_centered = true;
  model.embedding_scale = std::sqrt(model.hidden);
  // `transformers` never applies attn_logit_softcapping in this family, so neither does Sluice.
  if (config.has("final_logit_softcapping"))
    model.logit_cap = config.positive("final_logit_softcapping");

  const std::vector<bool> is_sliding =
      read_layer_types(config, "sliding_attention", [&](int layer) {
        return (layer + 1) % config.size("sliding_window_pattern", kMaxLayers, 6) != 0;
      });
  const ModelConfig local = config.with("rope_theta", config.positive("rope_local_base_freq", 1e4));
  for (int layer = 0; layer < model.layer_count(); ++layer) {
    model.layers[layer].norm = model.final_norm;
    model.layers[layer].norms_outputs = true;
    AttentionSpec& own = attention_of(model, layer);
    own.rope = read_rope(with_rope_of(is_sliding[layer] ? local : config, is_sliding[layer]),
                         own.head_dim);
    if (is_sliding[layer]) own.window = read_window(config);
  }
  return model;
}

// Reads the larger Gemma 3 models, which are published with a vision tower.
ModelSpec gemma3(const ModelConfig& config) {
  const ModelConfig text = text_config_of(config);
  text.only("final_logit_softcapping", nullptr);  // `transformers` ignores it in this class alone.
  ModelSpec model = gemma3_text(text);
  model.names = {.body = "language_model.model.",
                 .head = "language_model.lm_head",
                 .loaded_body = "model.language_model.",
                 .untrained = {"vision_tower.", "multi_modal_projector.", "model.vision_tower.",
                               "model.multi_modal_projector."}};
  return model;
}

}  // namespace sluice::families
