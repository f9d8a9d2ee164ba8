#pragma once

#include <cstdint>
#include <optional>

#include "runtime/config/options.h"

namespace sluice {

inline constexpr int kMaxCacheTokens = 1 << 26;

// Whether a group of this shape keeps each of its arrays within a frame.
bool within_sampling_limits(int samples, int max_new_tokens);

// The one distribution that the generator draws from and the learner scores under.
struct SamplingOptions {
  int group_size = 8;
  int max_new_tokens = 1;
  std::optional<int> max_turn_tokens{};
  double temperature = 1;
  bool ignore_eos = false;

  void declare(OptionSet& options);
  void check() const;  // Throws UserError.
};

struct SchedulerOptions {
  std::optional<int> cache_tokens;  // The launcher settles `auto` before a server starts.
  int block_size = 16;
  int token_budget = 2048;
  int long_prompt_tokens = 1024;
  int max_long_prompts = 1;

  void declare(OptionSet& options);
  [[nodiscard]] int block_count() const;
  [[nodiscard]] int most_spans() const;                       // In one step.
  [[nodiscard]] int most_blocks(std::int64_t context) const;  // Of a sequence of up to that length.
};

}  // namespace sluice
