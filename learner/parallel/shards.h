#pragma once

#include <vector>

#include "model/spec/layout.h"

// Divides the flat buffer of all parameters among the ranks, as in ZeRO-1. Each rank keeps master
// weights and optimizer moments only for its shard.
namespace sluice {

Slice shard_of(const Layout& layout, int rank, int ranks);  // The shard may be empty.

// The part of one unit's gradient that lies in one rank's shard. A unit is the embedding, a layer
// or the head.
struct Bucket {
  Slice slice;
  int owner = 0;
  int unit = 0;  // The bucket is complete once this unit has gone backward.
};

// Returns buckets that cover the gradient, in the order in which a backward pass completes them.
std::vector<Bucket> gradient_buckets(const Layout& layout, int ranks);

}  // namespace sluice
