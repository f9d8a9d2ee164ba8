#pragma once

#include <optional>
#include <span>

#include "model/ops/attend.h"
#include "model/spec/token_batch.h"

namespace sluice {

// Returns causal attention over spans (runs of consecutive tokens; see attention.h) on a GPU, using
// LibTorch's variable-length FlashAttention.
Attend flash_attention(std::span<const Span> spans, std::optional<std::int64_t> window,
                       at::Device device);

}  // namespace sluice
