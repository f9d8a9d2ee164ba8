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
// for each sequence. The config and the model must outlive this object.
class CacheSizes {
 public:
  CacheSizes(const Config& config, const ModelSpec& model, std::int64_t longest_prompt);

  // Returns the options of a server with a cache of this size.
  [[nodiscard]] SchedulerOptions scheduling(int cache_tokens) const;

  [[nodiscard]] double bytes(int cache_tokens) const;
  [[nodiscard]] int tokens_within(double room) const;  // Returns the largest cache that fits.
  // Returns the bytes of the one slot and the one state that the padding of a batch writes to.
  [[nodiscard]] double padding_bytes() const;

 private:
  // Returns the bytes of one block in all layers of this kind, or of one recurrent state.
  [[nodiscard]] double bytes_of_block(CacheKind kind) const;
  // Returns the size of a pool that goes with `blocks` full blocks, if a group of the greatest
  // length uses `per_group` of it.
  [[nodiscard]] int pool_size(CacheKind kind, double per_group, int blocks) const;

  const Config& config_;
  const ModelSpec& model_;
  // These are the full blocks that the longest prompt and the longest sample use.
  double prompt_blocks_;
  double sample_blocks_;
};

}  // namespace sluice
