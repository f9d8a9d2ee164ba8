#pragma once

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <functional>
#include <vector>

namespace sluice {

using Tensors = std::vector<at::Tensor>;

// From the inputs and the output's gradient, which is contiguous, to the inputs' gradients.
using Backward = std::function<Tensors(const Tensors&, const at::Tensor&)>;

// Returns `compute()`, as an operation on `inputs` that autograd can go back through.
at::Tensor differentiable(at::TensorList inputs, const std::function<at::Tensor()>& compute,
                          const Backward& backward);

}  // namespace sluice
