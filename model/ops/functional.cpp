#include "model/ops/functional.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

#include <numbers>

#include "model/ops/differentiable.h"
#include "model/ops/matmul.h"
#include "model/ops/rows.h"
#include "runtime/base/number.h"

namespace sluice::ops {
namespace {

at::Tensor shaped_like(const at::Tensor& tensor) {
  return at::empty(tensor.sizes(), tensor.options());
}

at::Tensor as_rows(const at::Tensor& tensor) {
  return tensor.contiguous().view({-1, tensor.size(-1)});
}

kernels::Norm norm_kernel(const at::Tensor& rows, const at::Tensor& weight, const NormSpec& norm,
                          const at::Tensor& output) {
  return {matrix_of(rows),
          matrix_of(weight),
          matrix_of(as_rows(output)),
          static_cast<int>(rows.size(1)),
          static_cast<float>(norm.epsilon),
          norm.zero_centered ? 1.0F : 0.0F};
}

Tensors norm_backward(const at::Tensor& input, const at::Tensor& weight, const NormSpec& norm,
                      const at::Tensor& gradient) {
  const at::Tensor rows = as_rows(input);
  const auto runs = divide_rounding_up<std::int64_t>(rows.size(0), kernels::NormBackward::kRun);
  const at::Tensor of_input = shaped_like(rows);
  const at::Tensor sums = at::zeros({runs, rows.size(1)}, rows.options().dtype(at::kFloat));
  run_rows(kernels::NormBackward{norm_kernel(rows, weight, norm, gradient), rows.size(0),
                                 matrix_of(of_input), matrix_of(sums)},
           runs, rows.size(1), rows);
  return {of_input.view(input.sizes()), sums.sum(0).to(weight.dtype())};
}

at::Tensor turn(const at::Tensor& heads, const at::Tensor& cos, const at::Tensor& sin, float sign) {
  at::Tensor output = shaped_like(heads);
  run_rows(kernels::Rotate{matrix_of(heads), matrix_of(cos), matrix_of(sin), matrix_of(output),
                           static_cast<int>(heads.size(1)), static_cast<int>(heads.size(2)),
                           static_cast<int>(cos.size(1)), sign},
           heads.size(0) * heads.size(1), cos.size(1), heads);
  return output;
}

kernels::Swiglu swiglu_kernel(const at::Tensor& gate_up, const at::Tensor& output,
                              Activation activation) {
  kernels::Swiglu kernel{matrix_of(gate_up), matrix_of(output), static_cast<int>(output.size(1))};
  if (activation == Activation::kSilu) return kernel;
  // GELU's (1 + tanh(u)) / 2 equals sigmoid(2 * u), where u = sqrt(2 / pi) * (x + 0.044715 * x^3).
  kernel.linear = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  kernel.cubic = 0.044715F * kernel.linear;
  return kernel;
}

}  // namespace

at::Tensor linear(const at::Tensor& input, const LinearWeights& weights) {
  const at::Tensor product = differentiable(
      {input}, [&] { return ops::matmul(input, weights.weight.t()); },
      [weight = weights.weight, weight_grad = weights.weight_grad](
          const Tensors& x, const at::Tensor& gradient) -> Tensors {
        if (weight_grad.defined()) ops::add_matmul(weight_grad, gradient.t(), x[0]);
        return {ops::matmul(gradient, weight)};
      });
  return weights.bias.defined() ? product.add(weights.bias) : product;
}

at::Tensor rms_norm(const at::Tensor& input, const at::Tensor& weight, const NormSpec& norm) {
  const auto forward = [&] {
    const at::Tensor rows = as_rows(input);
    at::Tensor output = shaped_like(input);
    run_rows(norm_kernel(rows, weight, norm, output), rows.size(0), rows.size(1), rows);
    return output;
  };
  return differentiable({input, weight}, forward,
                        [norm](const Tensors& x, const at::Tensor& gradient) {
                          return norm_backward(x[0], x[1], norm, gradient);
                        });
}

std::pair<at::Tensor, at::Tensor> add_rms_norm(const at::Tensor& residual, const at::Tensor& update,
                                               const at::Tensor& weight, const NormSpec& norm) {
  if (residual.requires_grad() || update.requires_grad() || weight.requires_grad()) {
    const at::Tensor sum = residual.add(update);
    return {sum, rms_norm(sum, weight, norm)};
  }
  const at::Tensor sum = shaped_like(residual);
  const at::Tensor normed = shaped_like(residual);
  run_rows(kernels::AddNorm{matrix_of(residual), matrix_of(update),
                            norm_kernel(sum, weight, norm, normed)},
           sum.size(0), sum.size(1), sum);
  return {sum, normed};
}

at::Tensor rotate(const at::Tensor& heads, const at::Tensor& cos, const at::Tensor& sin) {
  return differentiable(
      {heads}, [&] { return turn(heads, cos, sin, 1); },
      [cos, sin](const Tensors& /*x*/, const at::Tensor& gradient) -> Tensors {
        return {turn(gradient, cos, sin, -1)};
      });
}

at::Tensor swiglu(const at::Tensor& gate_up, Activation activation) {
  const auto forward = [&] {
    at::Tensor output = at::empty({gate_up.size(0), gate_up.size(1) / 2}, gate_up.options());
    run_rows(swiglu_kernel(gate_up, output, activation), output.size(0), output.size(1), output);
    return output;
  };
  return differentiable({gate_up}, forward, [=](const Tensors& x, const at::Tensor& gradient) {
    const at::Tensor of_input = shaped_like(x[0]);
    run_rows(
        kernels::SwigluBackward{swiglu_kernel(x[0], gradient, activation), matrix_of(of_input)},
        gradient.size(0), gradient.size(1), gradient);
    return Tensors{of_input};
  });
}

}  // namespace sluice::ops
