#pragma once

#include <ATen/core/Tensor.h>

#include <span>

#include "model/ops/attend.h"
#include "model/spec/layer_spec.h"
#include "model/spec/token_batch.h"

namespace sluice {

// Causal attention of all of a batch's spans over their contexts, with or without gradients, by the
// fastest way that the device has. Make it once for a batch and use it in every layer. Its keys and
// values are [slots, kv_heads, head_dim].
Attend span_attention(std::span<const Span> spans, const AttentionSpec& attention,
                      const at::TensorOptions& options);

}  // namespace sluice
