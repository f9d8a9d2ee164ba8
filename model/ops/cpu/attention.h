#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <span>

#include "model/ops/cpu/tiles.h"

namespace sluice::cpu {

// Causal attention over spans (runs of consecutive tokens; see model/ops/attention.h) on a CPU,
// with no padding and no mask. Keys and values are read in place, and a prefix that consecutive
// spans share, such as a prompt, is read once for them all.
class Attention {
 public:
  // `spans` must be all of a batch's spans.
  Attention(std::span<const Span> spans, std::optional<std::int64_t> window)
      : tiles_(spans, window) {}

  [[nodiscard]] at::Tensor forward(const at::Tensor& queries, const at::Tensor& keys,
                                   const at::Tensor& values) const;
  // Returns the gradients of the queries, keys and values. The scores are recomputed.
  [[nodiscard]] std::array<at::Tensor, 3> backward(const at::Tensor& queries,
                                                   const at::Tensor& keys, const at::Tensor& values,
                                                   const at::Tensor& gradient) const;

 private:
  Tiles tiles_;
};

}  // namespace sluice::cpu
