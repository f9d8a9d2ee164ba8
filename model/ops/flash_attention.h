#pragma once

#include <span>

#include "model/ops/attend.h"
#include "model/spec/token_batch.h"

namespace sluice {

// Span attention (see attention.h) on a GPU, by LibTorch's variable-length FlashAttention.
Attend flash_attention(std::span<const Span> spans, at::Device device);

}  // namespace sluice
