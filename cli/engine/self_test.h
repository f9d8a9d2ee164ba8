#pragma once

#include <ATen/core/Tensor.h>

#include <string>
#include <vector>

#include "kernels/choice.h"
#include "model/spec/model_spec.h"

// Compares each tuned kernel with its plain twin, so that nobody trains on a wrong one.
namespace sluice {

struct KernelError {
  Kernel kernel;
  double error;  // Relative to the twin's results. It is infinite if the kernel's are not finite.
  double tolerance;
};

// Runs each kernel that this model would use, and its twin on the same random input, forward and
// backward, at the model's sizes. Nothing else may be computing meanwhile. A kernel that throws is
// named in a UserError, with `card`.
std::vector<KernelError> compare_kernels(const ModelSpec& model, int block_size,
                                         const at::TensorOptions& options, const std::string& card);

// Throws UserError if any of them is off by more than rounding.
void run_self_test(const ModelSpec& model, int block_size, const at::TensorOptions& options,
                   const std::string& card);

}  // namespace sluice
