#pragma once

#include <variant>

#include "kernels/adamw.h"
#include "kernels/layer.h"
#include "kernels/softmax.h"

namespace sluice::kernels {

using RowKernel = std::variant<Norm, NormBackward, Rotate, Swiglu, SwigluBackward, SoftmaxMass,
                               SoftmaxEntropy, SoftmaxBackward, AdamWUpdate>;

// The name by which a user turns it off.
inline Kernel kind_of(const RowKernel& kernel) {
  return std::visit([](const auto& chosen) { return chosen.kKernel; }, kernel);
}

}  // namespace sluice::kernels
