#pragma once

#include "model/layers/sublayer.h"

namespace sluice {

// From hidden states [tokens, hidden], returns what the MLP adds to them.
at::Tensor feed_forward(const MlpSpec& spec, const Sublayer& params, const at::Tensor& input);

}  // namespace sluice
