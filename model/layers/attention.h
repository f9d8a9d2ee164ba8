#pragma once

#include "model/layers/forward_context.h"
#include "model/layers/sublayer.h"

namespace sluice {

// From hidden states [tokens, hidden], returns what attention adds to the wanted rows of them.
at::Tensor mix(const AttentionSpec& spec, const Sublayer& params, const at::Tensor& input,
               const ForwardContext& context);

}  // namespace sluice
