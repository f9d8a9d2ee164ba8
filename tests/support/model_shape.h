#pragma once

#include "model/spec/model_spec.h"

namespace sluice {

// The sizes of a model, for a test to set one by one.
struct ModelShape {
  std::int64_t vocabulary = 0;
  std::int64_t context = 0;
  std::int64_t hidden = 0;
  std::int64_t intermediate = 0;
  int layers = 1;
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t head_dim = 0;
  bool tied = false;
  bool qkv_bias = false;
  bool output_bias = false;
  bool mlp_bias = false;
  bool qk_norm = false;
  std::optional<MoeSpec> moe{};  // This replaces every MLP.
  // Either of these two applies to every second layer, counting back from the last but one.
  std::optional<std::int64_t> window{};
  std::optional<DeltaNetSpec> delta_net{};
  bool output_gate = false;
  bool norms_outputs = false;

  [[nodiscard]] ModelSpec spec() const {
    const AttentionSpec attention{.heads = heads,
                                  .kv_heads = kv_heads,
                                  .head_dim = head_dim,
                                  .rope = RopeSpec{10'000, head_dim},
                                  .qkv_bias = qkv_bias,
                                  .output_bias = output_bias,
                                  .qk_norm = qk_norm ? QkNorm::kEachHead : QkNorm::kNone,
                                  .output_gate = output_gate};
    LayerSpec layer{attention, MlpSpec{intermediate, mlp_bias}, {1e-6}, true, norms_outputs};
    if (moe) layer.ffn = *moe;
    std::vector all(layers, layer);
    for (int index = layers - 2; index >= 0; index -= 2) {
      std::get<AttentionSpec>(all[index].mixer).window = window;
      if (delta_net) all[index].mixer = *delta_net;
    }
    return {vocabulary, context, hidden, all, layer.norm, tied, 0.2, {}, {}};
  }
};

}  // namespace sluice
