#pragma once

#include <ATen/Context.h>
#include <ATen/ops/randn.h>
#include <torch/csrc/autograd/autograd.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/choice.h"
#include "model/ops/cpu/lanes.h"
#include "model/tensors/tensors.h"
#include "tests/support/device.h"
#include "tests/support/tensor_catch.h"

// For comparing a fast kernel with its plain twin.
namespace sluice {

inline double largest_difference(const at::Tensor& left, const at::Tensor& right) {
  return left.to(at::kCPU, at::kFloat)
      .sub(right.to(at::kCPU, at::kFloat))
      .abs()
      .max()
      .item<double>();
}

// While it lives, plain twins run in the place of these kernels.
struct KernelChoice {
  explicit KernelChoice(std::set<Kernel> disabled) { disabled_kernels() = std::move(disabled); }
  ~KernelChoice() { disabled_kernels().clear(); }
};

// One way to compute: with the tuned kernels as on a CPU whose vectors hold no more floats than
// `lanes`, or at 0 with the plain twins, which are then what is being tested.
struct Way : KernelChoice {
  explicit Way(int lanes) : KernelChoice({}) {
    if (lanes > 0) cpu::lanes_in_use() = lanes;
    for (std::size_t i = 0; lanes == 0 && i < kKernelNames.size(); ++i)
      disabled_kernels().insert(static_cast<Kernel>(i));
  }
  ~Way() { cpu::lanes_in_use() = widest; }
  int widest = cpu::lanes_in_use();
};

inline auto ways() {
  if (test_gpu()) return Catch::Generators::from_range(std::vector{cpu::lanes_in_use(), 0});
  std::vector widths{16, 8, 4, 0};
  const auto skipped = std::erase_if(widths, [](int lanes) { return lanes > cpu::lanes_in_use(); });
  static bool has_warned = false;
  if (skipped > 0 && !std::exchange(has_warned, true))
    WARN("skipped: this CPU has no vectors of over " << cpu::lanes_in_use() << " floats");
  return Catch::Generators::from_range(widths);
}

inline auto precisions() {
  return Catch::Generators::values({Precision::kFloat32, Precision::kBfloat16});
}

inline void check_close(const at::Tensor& found, const at::Tensor& expected, Precision precision,
                        double slack = 1) {
  const auto scale = expected.abs().max().item<double>();
  CHECK(largest_difference(found, expected) <=
        (precision == Precision::kFloat32 ? 1e-5 : 1e-2) * slack * scale);
}

// Runs `fast` in each type and way, and `plain` in float64, forward and backward.
void check_twins(const std::vector<std::vector<std::int64_t>>& shapes, auto fast, auto plain,
                 double slack = 1) {
  const Precision precision = GENERATE(precisions());
  const Way way(GENERATE(ways()));
  const at::TensorOptions options = compute_options(precision, test_gpu());
  const auto exactly = [](const at::Tensor& x) { return x.detach().to(at::kCPU, at::kDouble); };
  at::manual_seed(1);
  std::vector<at::Tensor> inputs;
  std::vector<at::Tensor> exact;
  for (const auto& shape : shapes) {
    inputs.push_back(at::randn(shape).mul(3).to(options).requires_grad_());
    exact.push_back(exactly(inputs.back()).requires_grad_());
  }
  std::vector<at::Tensor> found{fast(inputs)};
  std::vector<at::Tensor> expected{plain(exact)};
  const at::Tensor grad = at::randn(expected[0].sizes()).to(options);
  std::ranges::copy(torch::autograd::grad({found[0]}, inputs, {grad}), std::back_inserter(found));
  std::ranges::copy(torch::autograd::grad({expected[0]}, exact, {exactly(grad)}),
                    std::back_inserter(expected));
  for (std::size_t i = 0; i < found.size(); ++i)
    check_close(found[i], expected[i], precision, slack);
}

}  // namespace sluice
