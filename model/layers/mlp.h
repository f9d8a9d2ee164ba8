#pragma once

#include "model/layers/forward_context.h"
#include "model/layers/sublayer.h"

namespace sluice {

// The MLP sublayer. It takes hidden states [tokens, hidden], and returns what the MLP adds to them.
at::Tensor feed_forward(const MlpSpec& spec, const Sublayer& params, const at::Tensor& input,
                        const ForwardContext& context);

}  // namespace sluice
