#pragma once

#include <cstdint>

#include "actors/config/config.h"
#include "model/spec/model_spec.h"

namespace sluice {

// Returns the number of experts that a server records for each token, or 0 if routing is not
// replayed.
int routing_width(const Config& config, const ModelSpec& model);

// Sizes the parts of a generation server's cache from one number, the tokens that it holds. Layers
// with a sliding window need slots for only some of those tokens, and recurrent layers need a state
// for each sequence. Both get what groups of the greatest length would use beside that many tokens,
// and never less than one sample needs. The config and the model must outlive this object.
class CacheSizes {
 public:
  CacheSizes(const Config& config, const ModelSpec& model, std::int64_t longest_prompt);

  // Returns the options of a server with a cache of this size.
  [[nodiscard]] SchedulerOptions scheduling(int cache_tokens) const;

  [[nodiscard]] double bytes(int cache_tokens) const;
  // A cache takes at most fixed_bytes(), and bytes_per_token() for each of its tokens.
  [[nodiscard]] double bytes_per_token() const;
  [[nodiscard]] double fixed_bytes() const;

 private:
  // The bytes of one block in all layers of this kind, or of one recurrent state.
  [[nodiscard]] double bytes_of_block(CacheKind kind) const;

  const Config& config_;
  const ModelSpec& model_;
  // These are the window blocks and the states that go with each block of the full cache.
  double window_share_ = 0;
  double state_share_ = 0;
  int spare_window_blocks_ = 0;  // These hold the chunks of one prompt and one sample in prefill.
};

}  // namespace sluice
