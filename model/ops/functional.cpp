#include "model/ops/functional.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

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

kernels::Norm norm_kernel(const at::Tensor& rows, const at::Tensor& weight, double epsilon,
                          const at::Tensor& output) {
  return {matrix_of(rows), matrix_of(weight), matrix_of(as_rows(output)),
          static_cast<int>(rows.size(1)), static_cast<float>(epsilon)};
}

Tensors norm_backward(const at::Tensor& input, const at::Tensor& weight, double epsilon,
                      const at::Tensor& gradient) {
  const at::Tensor rows = as_rows(input);
  const auto runs = divide_rounding_up<std::int64_t>(rows.size(0), kernels::NormBackward::kRun);
  const at::Tensor of_input = shaped_like(rows);
  const at::Tensor sums = at::zeros({runs, rows.size(1)}, rows.options().dtype(at::kFloat));
  run_rows(kernels::NormBackward{norm_kernel(rows, weight, epsilon, gradient), rows.size(0),
                                 matrix_of(of_input), matrix_of(sums)},
           runs, rows.size(1), rows);
  return {of_input.view(input.sizes()), sums.sum(0).to(weight.dtype())};
}

at::Tensor turn(const at::Tensor& heads, const at::Tensor& cos, const at::Tensor& sin, float sign) {
  at::Tensor output = shaped_like(heads);
  run_rows(kernels::Rotate{matrix_of(heads), matrix_of(cos), matrix_of(sin), matrix_of(output),
                           static_cast<int>(heads.size(1)), static_cast<int>(cos.size(1)), sign},
           heads.size(0) * heads.size(1), cos.size(1), heads);
  return output;
}

kernels::Swiglu swiglu_kernel(const at::Tensor& gate_up, const at::Tensor& output) {
  return {matrix_of(gate_up), matrix_of(output), static_cast<int>(output.size(1))};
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

at::Tensor rms_norm(const at::Tensor& input, const at::Tensor& weight, double epsilon) {
  const auto forward = [&] {
    const at::Tensor rows = as_rows(input);
    at::Tensor output = shaped_like(input);
    run_rows(norm_kernel(rows, weight, epsilon, output), rows.size(0), rows.size(1), rows);
    return output;
  };
  return differentiable({input, weight}, forward,
                        [epsilon](const Tensors& x, const at::Tensor& gradient) {
                          return norm_backward(x[0], x[1], epsilon, gradient);
                        });
}

at::Tensor rotate(const at::Tensor& heads, const at::Tensor& cos, const at::Tensor& sin) {
  return differentiable(
      {heads}, [&] { return turn(heads, cos, sin, 1); },
      [cos, sin](const Tensors& /*x*/, const at::Tensor& gradient) -> Tensors {
        return {turn(gradient, cos, sin, -1)};
      });
}

at::Tensor swiglu(const at::Tensor& gate_up) {
  const auto forward = [&] {
    at::Tensor output = at::empty({gate_up.size(0), gate_up.size(1) / 2}, gate_up.options());
    run_rows(swiglu_kernel(gate_up, output), output.size(0), output.size(1), output);
    return output;
  };
  return differentiable({gate_up}, forward, [](const Tensors& x, const at::Tensor& gradient) {
    const at::Tensor of_input = shaped_like(x[0]);
    run_rows(kernels::SwigluBackward{swiglu_kernel(x[0], gradient), matrix_of(of_input)},
             gradient.size(0), gradient.size(1), gradient);
    return Tensors{of_input};
  });
}

}  // namespace sluice::ops
