#pragma once

#include <span>

#include "model/ops/attend.h"
#include "model/spec/token_batch.h"

namespace sluice {

// Span attention (see attention.h) in plain LibTorch, for any device, type and size of head. It is
// the plain twin of the other ways, and computes in float32.
Attend plain_attention(std::span<const Span> spans, std::int64_t heads, at::Device device);

}  // namespace sluice
