#pragma once

#include <variant>

#include "kernels/layer.h"
#include "kernels/softmax.h"

namespace sluice::kernels {

using RowKernel = std::variant<Norm, NormBackward, Rotate, Swiglu, SwigluBackward, SoftmaxMass,
                               SoftmaxEntropy, SoftmaxBackward>;

}  // namespace sluice::kernels
