#pragma once

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <functional>
#include <vector>

// Makes a custom autograd operation out of a forward function and a backward function.
namespace sluice {

using Tensors = std::vector<at::Tensor>;

// Takes the inputs and the output's gradient, which is contiguous, and returns the inputs'
// gradients.
using Backward = std::function<Tensors(const Tensors&, const at::Tensor&)>;

// Returns `compute()`, recorded as an operation on `inputs` that autograd can differentiate.
at::Tensor differentiable(at::TensorList inputs, const std::function<at::Tensor()>& compute,
                          const Backward& backward);

}  // namespace sluice
