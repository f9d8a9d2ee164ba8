#pragma once

#include <span>

#include "model/ops/attend.h"
#include "model/spec/layer_spec.h"
#include "model/spec/token_batch.h"

namespace sluice {

// Works like plain_attention, but without gradients, and gives a token the same bits in any batch.
// Every LibTorch operation in it has one shape: a fixed number of tokens, and a fixed number of
// places in each token's context. The places are summed in order.
Attend invariant_attention(std::span<const Span> spans, const AttentionSpec& attention,
                           at::Device device);

}  // namespace sluice
