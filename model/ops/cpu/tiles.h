#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/spec/token_batch.h"

// How the CPU's attention cuts up a batch.
namespace sluice::cpu {

inline constexpr std::int64_t kTileTokens = 16;

// A few consecutive tokens of a span, with the context of the last.
struct Tile {
  std::int64_t first;
  std::int64_t count;
  std::span<const std::int64_t> context;
  std::int64_t shared;  // The places with which it and the tile before it begin alike.
};

// Tiles with at most kTileTokens consecutive tokens, such as a group's in a decode step. One
// product serves them all for their `common` places, which are whole vectors. A tile alone has
// none.
struct Bundle {
  std::span<const Tile> tiles;
  std::int64_t tokens;
  std::int64_t common;
};
Bundle first_bundle(std::span<const Tile> tiles);

class Tiles {
 public:
  explicit Tiles(std::span<const Span> spans);
  Tiles(const Tiles&) = delete;
  Tiles& operator=(const Tiles&) = delete;

  // Of about equal work, and enough to keep every thread busy.
  [[nodiscard]] std::vector<std::span<const Tile>> runs(std::int64_t kv_heads) const;
  [[nodiscard]] std::int64_t longest_context() const { return longest_context_; }

 private:
  std::vector<std::vector<std::int64_t>> contexts_;  // The slots of each span.
  std::vector<Tile> tiles_;
  std::int64_t work_ = 0;  // Pairs of a token and a place.
  std::int64_t longest_context_ = 0;
};

}  // namespace sluice::cpu
