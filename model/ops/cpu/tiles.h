#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "model/spec/token_batch.h"

// Cuts a batch into pieces for attention on a CPU. A span is consecutive tokens of one sequence,
// its context lists the key and value slots that it attends to, and a place is a position in a
// context.
namespace sluice::cpu {

inline constexpr std::int64_t kTileTokens = 16;

// A few consecutive tokens of a span, with the context of the last of those tokens.
struct Tile {
  std::int64_t first;  // The batch row of the first token.
  std::int64_t count;
  std::span<const std::int64_t> context;
  // The length of the common prefix of this tile's context and the previous tile's.
  std::int64_t shared;
  std::int64_t window;  // A token attends to at most this many places, which end with its own.
};

// Tiles that together have at most kTileTokens consecutive tokens, such as the samples of one
// prompt in a decode step. One matmul serves them all for their `common` places, whose count is a
// multiple of 16, the floats in the widest SIMD vector. A group of one tile has no common places.
struct TileGroup {
  std::span<const Tile> tiles;
  std::int64_t tokens;
  std::int64_t common;
};
// Returns the longest group that `tiles` starts with.
TileGroup first_group(std::span<const Tile> tiles);

class Tiles {
 public:
  Tiles(std::span<const Span> spans, std::optional<std::int64_t> window);
  Tiles(const Tiles&) = delete;
  Tiles& operator=(const Tiles&) = delete;

  // Splits the tiles into runs of about equal work, with enough runs to keep every thread busy.
  [[nodiscard]] std::vector<std::span<const Tile>> runs(std::int64_t kv_heads) const;
  [[nodiscard]] std::int64_t longest_context() const { return longest_context_; }

 private:
  std::vector<std::vector<std::int64_t>> contexts_;  // The slots of each span.
  std::vector<Tile> tiles_;
  std::int64_t work_ = 0;  // The number of (token, place) pairs.
  std::int64_t longest_context_ = 0;
};

}  // namespace sluice::cpu
