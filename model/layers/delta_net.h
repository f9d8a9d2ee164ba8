#pragma once

#include "model/layers/forward_context.h"
#include "model/layers/sublayer.h"

namespace sluice {

// The Gated DeltaNet sublayer. It takes hidden states [tokens, hidden], and returns what it adds to
// the rows that `context` wants. If it wants none, the result is undefined.
at::Tensor mix(const DeltaNetSpec& spec, const Sublayer& params, const at::Tensor& input,
               const ForwardContext& context);

}  // namespace sluice
