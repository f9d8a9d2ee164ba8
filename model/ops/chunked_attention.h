#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <memory>
#include <vector>

#include "model/ops/attend.h"
#include "model/ops/differentiable.h"

namespace sluice {

// Computes attention for some consecutive tokens of a batch, over a gathered copy of their keys and
// values. The queries are [count, heads, head_dim], and the keys and values are the rows that
// `slots` lists, in that order.
struct AttentionChunk {
  virtual ~AttentionChunk() = default;

  // Returns the output, and then anything else that `backward` needs.
  [[nodiscard]] virtual Tensors forward(const at::Tensor& queries, const at::Tensor& keys,
                                        const at::Tensor& values) const = 0;
  // Returns the gradients of the queries, keys and values. `kept` is what `forward` returned.
  [[nodiscard]] virtual std::array<at::Tensor, 3> backward(const at::Tensor& queries,
                                                           const at::Tensor& keys,
                                                           const at::Tensor& values,
                                                           const Tensors& kept,
                                                           const at::Tensor& gradient) const = 0;

  std::int64_t first = 0;  // The batch row of the chunk's first token.
  std::int64_t count = 0;
  at::Tensor slots;  // The indices are int32.
};

using AttentionChunks = std::vector<std::unique_ptr<const AttentionChunk>>;

// Runs chunks that cover a batch in order. Only one chunk's copy of keys and values exists at a
// time, and the backward pass gathers that copy again. The gradients of a prompt that many samples
// read are summed in float32.
Attend attend_in_chunks(AttentionChunks chunks);

}  // namespace sluice
