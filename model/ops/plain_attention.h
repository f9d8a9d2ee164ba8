#pragma once

#include <span>

#include "model/ops/attend.h"
#include "model/spec/layer_spec.h"
#include "model/spec/token_batch.h"

namespace sluice {

// Returns causal attention over spans (runs of consecutive tokens; see attention.h) in ordinary
// LibTorch operations, for any device, dtype and head_dim. It computes in float32, and is the plain
// twin, or reference implementation, of the tuned attention kernels.
Attend plain_attention(std::span<const Span> spans, const AttentionSpec& attention,
                       at::Device device);

}  // namespace sluice
