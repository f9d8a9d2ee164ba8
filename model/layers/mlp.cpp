#include "model/layers/mlp.h"

#include "model/ops/functional.h"

namespace sluice {

at::Tensor feed_forward(const MlpSpec& spec, const Sublayer& params, const at::Tensor& input,
                        const ForwardContext& /*context*/) {
  using enum MlpSpec::Param;
  return params.linear(kDown, ops::swiglu(params.linear(kGateUp, input), spec.activation));
}

}  // namespace sluice
