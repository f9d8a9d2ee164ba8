#include "model/layers/mlp.h"

#include "model/ops/functional.h"

namespace sluice {

at::Tensor feed_forward(const MlpSpec& /*spec*/, const Sublayer& params, const at::Tensor& input) {
  using enum MlpSpec::Param;
  const at::Tensor gate_up = params.linear(kGateUp, params.rms_norm(kInputNorm, input));
  return params.linear(kDown, ops::swiglu(gate_up));
}

}  // namespace sluice
