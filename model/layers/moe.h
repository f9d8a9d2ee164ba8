#pragma once

#include "model/layers/forward_context.h"
#include "model/layers/sublayer.h"

namespace sluice {

// The mixture-of-experts sublayer. It takes hidden states [tokens, hidden], and returns what the
// experts add to them. `context` may impose the choice of experts, but their weights always come
// from this layer's router, so the router learns either way.
at::Tensor feed_forward(const MoeSpec& spec, const Sublayer& params, const at::Tensor& input,
                        const ForwardContext& context);

}  // namespace sluice
