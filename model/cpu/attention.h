#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <span>
#include <vector>

#include "model/token_batch.h"

namespace sluice::cpu {

// Span attention (see model/attention.h) with no padding and no mask. Keys and values are read
// where they lie, and those that consecutive spans share, such as a prompt's, are read once for
// them all.
class Attention {
 public:
  explicit Attention(std::span<const Span> spans);  // All of a batch's.
  Attention(const Attention&) = delete;
  Attention& operator=(const Attention&) = delete;

  [[nodiscard]] at::Tensor forward(const at::Tensor& queries, const at::Tensor& keys,
                                   const at::Tensor& values) const;
  // The gradients of those three. The scores are computed again.
  [[nodiscard]] std::array<at::Tensor, 3> backward(const at::Tensor& queries,
                                                   const at::Tensor& keys, const at::Tensor& values,
                                                   const at::Tensor& gradient) const;

  // A few consecutive tokens of a span, with the context of the last.
  struct Tile {
    std::int64_t first;
    std::int64_t count;
    std::span<const std::int64_t> context;
  };

 private:
  // Runs of tiles of about equal work, enough to keep every thread busy.
  [[nodiscard]] std::vector<std::span<const Tile>> runs(std::int64_t kv_heads) const;

  std::vector<Span> spans_;
  std::vector<Tile> tiles_;
  std::int64_t work_ = 0;  // Pairs of a token and a place.
  std::int64_t longest_context_ = 0;
};

}  // namespace sluice::cpu
