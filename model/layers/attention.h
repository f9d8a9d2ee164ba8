#pragma once

#include "model/layers/forward_context.h"
#include "model/layers/sublayer.h"

namespace sluice {

// The attention sublayer. It takes hidden states [tokens, hidden], and returns what attention adds
// to the rows that `context` wants.
at::Tensor mix(const AttentionSpec& spec, const Sublayer& params, const at::Tensor& input,
               const ForwardContext& context);

}  // namespace sluice
