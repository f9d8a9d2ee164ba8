#pragma once

#include <span>

#include "model/token_batch.h"
#include "model/transformer.h"

namespace sluice {

// Span attention (see attention.h) on a GPU, by LibTorch's variable-length FlashAttention.
Attend flash_attention(std::span<const Span> spans, at::Device device);

}  // namespace sluice
