#include "learner/parallel/shards.h"

#include <algorithm>
#include <utility>

#include "runtime/base/number.h"

namespace sluice {

Slice shard_of(const Layout& layout, int rank, int ranks) {
  const std::int64_t size =
      divide_rounding_up(layout.size, ranks * Layout::kPadding) * Layout::kPadding;
  return {std::min(layout.size, rank * size), std::min(layout.size, (rank + 1) * size)};
}

std::vector<Bucket> gradient_buckets(const Layout& layout, int ranks) {
  std::vector<Bucket> buckets;
  const auto add = [&](Slice slice, int stage) {
    for (int rank = 0; rank < ranks; ++rank) {
      const Slice part = slice.within(shard_of(layout, rank, ranks));
      if (part.size() > 0) buckets.push_back({part, rank, stage});
    }
  };
  // An untied head lies after the last layer, and is complete before it.
  std::int64_t end = layout.matrix_size;
  for (int layer = static_cast<int>(layout.layers.size()) - 1; layer >= 0; --layer) {
    const std::int64_t begin = layout.layer_starts[layer];
    add({begin, std::exchange(end, begin)}, layer + 1);
  }
  add({0, end}, 0);
  add({layout.matrix_size, layout.size}, 0);
  return buckets;
}

}  // namespace sluice
