#include "model/ops/cpu/tiles.h"

#include <algorithm>
#include <utility>

#include "model/ops/cpu/matmul.h"
#include "model/ops/cpu/vectors.h"
#include "runtime/base/number.h"

namespace sluice::cpu {

TileGroup first_group(std::span<const Tile> tiles) {
  TileGroup tile_group{tiles.first(1), tiles.front().count, 0};
  if (is_batch_invariant()) return tile_group;
  for (const Tile& next : tiles.subspan(1)) {
    const std::int64_t common = next.shared / kWidestVector * kWidestVector;
    const bool is_alike = tile_group.common == 0 ? common > 0 : common == tile_group.common;
    const bool follows = next.first == tiles.front().first + tile_group.tokens;
    if (!is_alike || !follows || tile_group.tokens + next.count > kTileTokens) break;
    tile_group = {tiles.first(tile_group.tiles.size() + 1), tile_group.tokens + next.count, common};
  }
  return tile_group;
}

Tiles::Tiles(std::span<const Span> spans, std::optional<std::int64_t> window) {
  const std::int64_t reach = window.value_or(INT32_MAX);
  // With a sliding window, a context starts at a multiple of this. Consecutive tiles then mostly
  // start at the same place, and so share the keys and values that were gathered for the first.
  const std::int64_t start_step = is_batch_invariant() ? 1 : std::max(kTileTokens, reach / 4);
  std::span<const std::int64_t> last;
  for (const Span& span : spans) {
    const std::span<const std::int64_t> slots = contexts_.emplace_back(span.context.slots());
    for (std::int64_t done = 0; done < span.count; done += tiles_.back().count) {
      const std::int64_t before = span.context.size() - span.count + done;
      std::int64_t count = std::min(kTileTokens, span.count - done);
      // For batch invariance, each token's places are counted from the start of its own window.
      if (is_batch_invariant() && before + count > reach) count = 1;
      const std::int64_t start = std::max<std::int64_t>(0, before + 1 - reach);
      const auto context = slots.first(before + count).subspan(start - (start % start_step));
      const std::int64_t shared = context.data() == last.data()
                                      ? std::ssize(last)
                                      : std::ranges::mismatch(last, context).in1 - last.begin();
      tiles_.push_back({span.first + done, count, context, shared, reach});
      longest_context_ = std::max(longest_context_, std::ssize(context));
      work_ += count * std::ssize(context);
      last = context;
    }
  }
}

std::vector<std::span<const Tile>> Tiles::runs(std::int64_t kv_heads) const {
  constexpr std::int64_t kWorthThreads = 1 << 9;
  // The runs decide the order of the backward pass's sums.
  const std::int64_t threads = determinism() == Determinism::kRepeatable ? 8 : thread_count();
  const std::int64_t wanted =
      work_ < kWorthThreads ? 1 : threads * divide_rounding_up(4L, kv_heads);
  std::vector<std::span<const Tile>> runs;
  std::int64_t work = 0;
  for (auto start = tiles_.begin(), next = start; next != tiles_.end();) {
    work += next->count * std::ssize(next->context);
    ++next;
    if (work * wanted >= work_ * (std::ssize(runs) + 1))
      runs.emplace_back(std::exchange(start, next), next);
  }
  return runs;
}

}  // namespace sluice::cpu
