#pragma once

#include <ATen/core/Tensor.h>

#include <functional>

#include "model/ops/cpu/threads.h"
#include "model/ops/differentiable.h"

// What a reproducible trial needs from LibTorch. Without one, these are LibTorch's own operations.
namespace sluice {

// Sets `determinism()` and LibTorch up, for the whole process. Call it before any computation.
void make_deterministic(Determinism level);

// Returns `compute(inputs)`, which must treat each row of the inputs apart. A GPU library chooses
// its kernel by the shapes, so for batch invariance `compute` there gets a fixed number of rows at
// a time. `changes_first` says that it changes its first input in place.
at::Tensor in_fixed_shapes(const Tensors& inputs, bool changes_first,
                           const std::function<at::Tensor(const Tensors&)>& compute);

namespace ops {

// On a CPU, LibTorch's forms of these round a tensor's last few values differently from the rest.
at::Tensor sigmoid(const at::Tensor& x);
at::Tensor softplus(const at::Tensor& x);
at::Tensor add_scaled(const at::Tensor& x, const at::Tensor& update, double scale);

}  // namespace ops
}  // namespace sluice
