#pragma once

#include <vector>

#include "model/spec/layout.h"

// How the flat buffer is divided among ranks. Each keeps master weights and moments for its shard.
namespace sluice {

Slice shard_of(const Layout& layout, int rank, int ranks);  // It may be empty.

// Part of the gradient that lies in one rank's shard.
struct Bucket {
  Slice slice;
  int owner = 0;
  int unit = 0;  // The bucket is complete once this unit has gone backward.
};

// All of the gradient, in the order in which a backward pass completes it.
std::vector<Bucket> gradient_buckets(const Layout& layout, int ranks);

}  // namespace sluice
