#include "model/steps.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/silu.h>

#include "model/cpu/layer_steps.h"

namespace sluice {

at::Tensor project(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias) {
  return input.is_cpu() ? cpu::linear_step(input, weight, bias) : at::linear(input, weight, bias);
}

at::Tensor rms_norm(const at::Tensor& input, const at::Tensor& weight, double epsilon) {
  return (input.is_cpu() ? cpu::norm_step : plain::rms_norm)(input, weight, epsilon);
}

at::Tensor rotate(const at::Tensor& heads, const at::Tensor& cos, const at::Tensor& sin) {
  return (heads.is_cpu() ? cpu::rotation_step : plain::rotate)(heads, cos, sin);
}

at::Tensor swiglu(const at::Tensor& gate_up) {
  return (gate_up.is_cpu() ? cpu::swiglu_step : plain::swiglu)(gate_up);
}

at::Tensor plain::rms_norm(const at::Tensor& input, const at::Tensor& weight, double epsilon) {
  const at::Tensor x = input.to(at::kFloat);
  const at::Tensor scale = (x * x).mean(-1, /*keepdim=*/true).add(epsilon).rsqrt();
  return (x * scale).to(input.dtype()) * weight;
}

at::Tensor plain::rotate(const at::Tensor& heads, const at::Tensor& cos, const at::Tensor& sin) {
  const auto halves = heads.chunk(2, -1);
  const at::Tensor c = cos.unsqueeze(1);
  const at::Tensor s = sin.unsqueeze(1);
  return at::cat({(halves[0] * c).addcmul(halves[1], s, -1), (halves[1] * c).addcmul(halves[0], s)},
                 -1)
      .to(heads.dtype());
}

at::Tensor plain::swiglu(const at::Tensor& gate_up) {
  const auto halves = gate_up.chunk(2, 1);
  return at::silu(halves[0]) * halves[1];
}

}  // namespace sluice
