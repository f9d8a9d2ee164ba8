#pragma once

#include <ATen/core/Tensor.h>

#include <span>

#include "model/token_batch.h"

namespace sluice {

// Attention for spans of one token, on a CPU. It reads keys and values where they lie, where its
// plain twin PaddedAttention gathers them first. It writes those tokens' rows of `output`, which is
// shaped like `queries`. All four tensors are contiguous.
void decode_attention(std::span<const Span> spans, const at::Tensor& queries,
                      const at::Tensor& keys, const at::Tensor& values, const at::Tensor& output);

}  // namespace sluice
