#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/spec/layer_spec.h"

namespace sluice {

// Where a checkpoint keeps the language model, which may be one part of a multimodal model.
struct TensorNames {
  std::string body = "model.";  // The prefix of the embedding, the layers and the final norm.
  std::string head = "lm_head";
  // The prefix of the layers in the loaded `transformers` model, by which PEFT names adapters.
  std::string loaded_body = "model.";
  // The prefixes of the tensors that text does not use, such as a vision tower's. They are not
  // trained, and an export has them unchanged.
  std::vector<std::string> untrained{};
};

// Describes a language model as a list of layers between an embedding and an output head. A file in
// families/ makes the spec from the model's config.json.
//
// Layers may differ, but those that share a cache must agree on its shape: all attention layers
// have the same heads, and all sliding windows the same size. All DeltaNet layers are alike, and so
// are all mixtures of experts.
struct ModelSpec {
  std::int64_t vocabulary = 0;
  std::int64_t context = 0;  // The most tokens in one sequence.
  std::int64_t hidden = 0;
  std::vector<LayerSpec> layers;
  NormSpec final_norm;
  bool tied = false;          // Whether the head is the embedding matrix.
  double init_deviation = 0;  // The standard deviation of randomly initialized matrices.
  // As in `transformers`, reading this token gives its embedding no gradient.
  std::optional<std::int64_t> padding_token;
  // The end tokens of config.json and generation_config.json.
  std::vector<std::int32_t> end_tokens;
  double embedding_scale = 1;
  double logit_scale = 1;
  std::optional<double> logit_cap{};  // If set, each logit z becomes cap * tanh(z / cap).
  TensorNames names{};
  bool has_long_rope = false;  // Whether LongRoPE keeps `context` below what the config declares.

  [[nodiscard]] int layer_count() const { return static_cast<int>(layers.size()); }

  // These return the first sublayer of their kind. Every model has attention, and the other two
  // return null if the model has no such sublayer.
  [[nodiscard]] const AttentionSpec& attention() const;
  [[nodiscard]] const DeltaNetSpec* delta_net() const;
  [[nodiscard]] const MoeSpec* moe() const;

  [[nodiscard]] std::optional<std::int64_t> window() const;  // The sliding layers' window, if any.
  // Returns the number of mixtures of experts before this layer, or in the whole model.
  [[nodiscard]] int moe_layers(int before) const;
  [[nodiscard]] int moe_layers() const { return moe_layers(layer_count()); }
  // Returns the number of experts that one token uses, over all layers.
  [[nodiscard]] int experts_per_token() const;
};

// What a generation server keeps for a layer: the keys and values of all tokens, those of the
// tokens in the sliding window, or a recurrent state.
enum class CacheKind : std::uint8_t { kFull, kWindow, kState };
CacheKind cache_kind(const LayerSpec& layer);
int count_layers(const ModelSpec& model, CacheKind kind);
// Returns the number of earlier layers that have the same kind of cache as this one.
int cache_index(const ModelSpec& model, int layer);

}  // namespace sluice
