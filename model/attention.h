#pragma once

#include <ATen/core/Tensor.h>

#include <span>

#include "model/token_batch.h"
#include "model/transformer.h"

namespace sluice {

// Causal attention of spans over their contexts, with or without gradients, by the fastest way that
// the device has. Make it once for a batch and use it in every layer. Its keys and values are
// [places, kv_heads, head_size], and its result has the spans' tokens alone. On a CPU, `spans` must
// be all of the batch's.
Attend span_attention(std::span<const Span> spans, std::int64_t head_size,
                      const at::TensorOptions& options);

}  // namespace sluice
