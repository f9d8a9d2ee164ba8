#pragma once

#include <ATen/core/Tensor.h>

#include <string>
#include <vector>

#include "kernels/choice.h"
#include "model/spec/model_spec.h"

// The self-test compares each tuned kernel with its plain twin, the reference implementation in
// ordinary LibTorch operations, so that nobody trains with a faulty kernel.
namespace sluice {

struct KernelError {
  Kernel kernel;
  // The error relative to the twin's results, or infinity if the kernel's results are not finite.
  double error;
  double tolerance;
};

// Runs each kernel that this model would use, and its twin, on the same random input, forward and
// backward, at the model's sizes. Nothing else may compute meanwhile. If a kernel throws, the
// resulting UserError names the kernel and the GPU `card`.
std::vector<KernelError> compare_kernels(const ModelSpec& model, int block_size,
                                         const at::TensorOptions& options, const std::string& card);

// Throws UserError if any kernel's error is more than rounding explains.
void run_self_test(const ModelSpec& model, int block_size, const at::TensorOptions& options,
                   const std::string& card);

}  // namespace sluice
