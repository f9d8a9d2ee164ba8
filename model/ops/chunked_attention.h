#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <memory>
#include <vector>

#include "model/ops/attend.h"
#include "model/ops/differentiable.h"

namespace sluice {

// Attention for some consecutive tokens of a batch, over a copy of their contexts. Its queries are
// [count, heads, head_dim], and its keys and values are those of `slots`, in that order.
struct AttentionChunk {
  virtual ~AttentionChunk() = default;

  // Returns the output, and then anything else that `backward` needs.
  [[nodiscard]] virtual Tensors forward(const at::Tensor& queries, const at::Tensor& keys,
                                        const at::Tensor& values) const = 0;
  // Returns the gradients of those three. `kept` is what `forward` returned.
  [[nodiscard]] virtual std::array<at::Tensor, 3> backward(const at::Tensor& queries,
                                                           const at::Tensor& keys,
                                                           const at::Tensor& values,
                                                           const Tensors& kept,
                                                           const at::Tensor& gradient) const = 0;

  std::int64_t first = 0;  // In the batch.
  std::int64_t count = 0;
  at::Tensor slots;  // In int32.
};

using AttentionChunks = std::vector<std::unique_ptr<const AttentionChunk>>;

// Runs chunks that cover a batch in order. Only one chunk's copy of keys and values exists at a
// time, and the backward pass makes it again. The gradients of a prompt that many samples read are
// summed in float32.
Attend attend_in_chunks(AttentionChunks chunks);

}  // namespace sluice
