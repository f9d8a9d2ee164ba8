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

// Does the same for an operation with several outputs. `backward` gets a gradient for each, which
// is zero for an output that was not used.
using BackwardOfSeveral = std::function<Tensors(const Tensors&, const Tensors&)>;
Tensors differentiable_outputs(at::TensorList inputs, const std::function<Tensors()>& compute,
                               const BackwardOfSeveral& backward);

// Returns `compute(inputs)`, which must be made of differentiable operations. Only the inputs are
// kept for the backward pass, which computes the rest again. This is gradient checkpointing.
Tensors recomputed(const Tensors& inputs, const std::function<Tensors(const Tensors&)>& compute);

}  // namespace sluice
