#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <span>

#include "model/ops/cpu/tiles.h"

namespace sluice::cpu {

// Span attention (see model/ops/attention.h) with no padding and no mask. Keys and values are read
// where they lie, and those that consecutive spans share, such as a prompt's, are read once for
// them all.
class Attention {
 public:
  explicit Attention(std::span<const Span> spans) : tiles_(spans) {}  // All of a batch's.

  [[nodiscard]] at::Tensor forward(const at::Tensor& queries, const at::Tensor& keys,
                                   const at::Tensor& values) const;
  // The gradients of those three. The scores are computed again.
  [[nodiscard]] std::array<at::Tensor, 3> backward(const at::Tensor& queries,
                                                   const at::Tensor& keys, const at::Tensor& values,
                                                   const at::Tensor& gradient) const;

 private:
  Tiles tiles_;
};

}  // namespace sluice::cpu
