#pragma once

#include <ATen/core/Tensor.h>

#include <span>

#include "model/ops/attend.h"
#include "model/spec/layer_spec.h"
#include "model/spec/token_batch.h"

namespace sluice {

// Returns causal attention for all of a batch's spans, with or without gradients, using the
// device's fastest kernel. A span is consecutive tokens of one sequence, and it attends to the key
// and value slots that its context lists, as far back as a sliding window reaches. Make the
// function once for a batch, and use it in every layer that has this window. Its keys and values
// are [slots, kv_heads, head_dim].
Attend span_attention(std::span<const Span> spans, const AttentionSpec& attention,
                      const at::TensorOptions& options);

// Does the same for a learner's pack, in which a context is the span's own slots, after one range
// for each span above it in its tree. That lets a GPU attend without copying keys and values. It
// needs fewest launches if the prompts come first, and their samples follow in the same order.
Attend pack_attention(std::span<const Span> spans, const AttentionSpec& attention,
                      const at::TensorOptions& options);

}  // namespace sluice
