#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "runtime/os/files.h"

namespace sluice {

inline constexpr std::array<std::string_view, 3> kModelTypes{"llama", "qwen2", "qwen3"};

struct Llama3Scaling {
  double factor = 1;
  double low_frequency_factor = 1;
  double high_frequency_factor = 1;
  double original_context = 1;
};

// All that Sluice needs of a model's config.json. Llama, Qwen2 and Qwen3 differ only in these.
struct Architecture {
  std::int64_t vocabulary = 0;
  std::int64_t context = 0;
  std::int64_t hidden = 0;
  std::int64_t intermediate = 0;
  int layers = 0;
  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t head_dim = 0;
  double norm_epsilon = 0;
  double rope_theta = 0;
  std::optional<Llama3Scaling> rope_scaling;
  double init_deviation = 0;
  bool tied = false;
  bool qkv_bias = false;
  bool output_bias = false;
  bool mlp_bias = false;
  bool qk_norm = false;
  // As in `transformers`, reading this token gives its embedding no gradient.
  std::optional<std::int64_t> padding_token;
  // From config.json and generation_config.json. Nothing else in the second is ever used.
  std::vector<std::int32_t> end_tokens;
};

// Throws UserError, by name, for another architecture or a field that is not implemented.
Architecture read_architecture(const fs::path& folder);

}  // namespace sluice
