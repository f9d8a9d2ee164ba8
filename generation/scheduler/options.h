#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "generation/scheduler/request.h"
#include "runtime/config/options.h"

// The config options for sampling, and for a generation server's scheduler.
namespace sluice {

inline constexpr int kMaxCacheTokens = 1 << 26;

// Returns whether a group (the samples of one prompt) of this shape keeps each of its arrays within
// the size limit of a message frame.
bool within_sampling_limits(int samples, int max_new_tokens);

// These options define the one distribution that the generator samples from and the learner scores
// under.
struct SamplingOptions {
  int group_size = 8;
  int max_new_tokens = 1;
  std::optional<int> max_turn_tokens{};
  double temperature = 1;
  bool ignore_eos = false;
  Truncation truncation{};
  std::vector<std::string> stop{};

  void declare(OptionSet& options);
  void check() const;  // Throws UserError for values that cannot train.
};

// What a server keeps for some models, besides every token's keys and values. The memory plan
// derives these sizes from the model and from `cache_tokens`.
struct ModelCache {
  std::optional<int> window{};  // The size of the model's sliding window, if it has one.
  int window_blocks = 0;        // The cache blocks of the layers that have the window.
  int states = 0;               // The slots for recurrent states, or 0 if the model has none.
  int routing_width = 0;        // The experts to record for each token, or 0 to record none.
};

struct SchedulerOptions {
  std::optional<int> cache_tokens;  // The launcher resolves `auto` before a server starts.
  int block_size = 16;
  std::optional<int> token_budget{};
  std::optional<int> long_prompt_tokens{};
  int max_long_prompts = 1;
  ModelCache model{};  // This member is not a config option.

  // This is the range in which `auto` chooses `token_budget`.
  static constexpr int kLeastAutoTokens = 2048;
  static constexpr int kMostAutoTokens = 16'384;
  // No step has more sequences, whatever its budget. A GPU holds a block table for each.
  static constexpr int kMaxSpans = 2048;

  void declare(OptionSet& options);
  // These two return `token_budget` and `long_prompt_tokens`, even if those are still `auto`.
  [[nodiscard]] int step_tokens() const { return token_budget.value_or(kLeastAutoTokens); }
  [[nodiscard]] int chunk_tokens() const;
  [[nodiscard]] int block_count() const;
  [[nodiscard]] int most_spans() const;  // Returns the most sequences that one step can hold.
  [[nodiscard]] int most_padded_spans() const;  // This counts those that pad a CUDA graph too.
  // These two return the most blocks that a decoding sequence lists: one of up to `context` tokens,
  // and one in a layer with a sliding window, which may start in the middle of a block.
  [[nodiscard]] int table_width(std::int64_t context) const;
  [[nodiscard]] int window_table_width(std::int64_t window) const {
    return table_width(window + block_size);
  }
  // Returns the most blocks that a prompt or a sample holds in the layers with a sliding window.
  [[nodiscard]] int most_window_blocks(int window) const;
};

}  // namespace sluice
