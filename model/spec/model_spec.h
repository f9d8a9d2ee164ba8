#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "model/spec/layer_spec.h"

namespace sluice {

// Describes a language model as a list of layers between an embedding and an output head. A file in
// families/ makes the spec from the model's config.json.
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

  [[nodiscard]] int layer_count() const { return static_cast<int>(layers.size()); }
  // All layers have the same attention, because they share one rotary embedding, one set of block
  // tables and one choice of kernel for each batch.
  [[nodiscard]] const AttentionSpec& attention() const {
    return std::get<AttentionSpec>(layers.front().mixer);
  }
};

}  // namespace sluice
