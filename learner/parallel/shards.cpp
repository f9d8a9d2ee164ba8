#include "learner/parallel/shards.h"

#include <algorithm>

#include "runtime/base/number.h"

namespace sluice {

Slice shard_of(const Layout& layout, int rank, int ranks) {
  const std::int64_t size =
      divide_rounding_up(layout.size, ranks * Layout::kPadding) * Layout::kPadding;
  return {std::min(layout.size, rank * size), std::min(layout.size, (rank + 1) * size)};
}

std::vector<Bucket> gradient_buckets(const Layout& layout, int ranks) {
  std::vector<Bucket> buckets;
  for (int unit = static_cast<int>(layout.units.size()) - 1; unit >= 0; --unit) {
    for (int rank = 0; rank < ranks; ++rank) {
      const Slice part = layout.units[unit].slice.within(shard_of(layout, rank, ranks));
      if (part.size() > 0) buckets.push_back({part, rank, unit});
    }
  }
  return buckets;
}

}  // namespace sluice
