#pragma once

#include <cmath>

#include "kernels/choice.h"
#include "kernels/rows.h"

// The row kernels (see rows.h) that run between a layer's matmuls: RMSNorm, RoPE and SwiGLU. Their
// plain twins, the LibTorch reference implementations, are in model/ops/row_twins.cpp.
namespace sluice::kernels {

struct Norm {
  static constexpr Kernel kKernel = Kernel::kRmsNorm;

  Matrix input;
  Matrix weight;
  Matrix output;
  int width;
  float epsilon;

  template <class Value, class Threads>
  KERNEL_CODE float scale_of(const Value* x, const Threads& threads) const {
    const float squares = threads.sum(width, [=](int i) { return float{x[i]} * float{x[i]}; });
    return 1 / sqrtf((squares / static_cast<float>(width)) + epsilon);
  }

  template <class Value, class Threads>
  KERNEL_CODE void run(std::int64_t row, const Threads& threads) const {
    const Value* x = input.row<Value>(row);
    const Value* w = weight.row<Value>(0);
    const float scale = scale_of(x, threads);
    threads.fill(output.row<Value>(row), width,
                 [=](int i) { return float{x[i]} * scale * float{w[i]}; });
  }
};

// Each kernel row covers kRun rows of the input, and has its own partial sum of the weight's
// gradient.
struct NormBackward {
  static constexpr Kernel kKernel = Kernel::kRmsNorm;
  static constexpr int kRun = 16;

  Norm norm;  // The forward kernel, whose `output` here holds the output's gradient.
  std::int64_t input_rows;
  Matrix input_gradient;
  Matrix weight_sums;  // The partial sums, in float32. The caller zeroes them first.

  template <class Value, class Threads>
  KERNEL_CODE void run(std::int64_t run, const Threads& threads) const {
    const int width = norm.width;
    const Value* w = norm.weight.row<Value>(0);
    auto* dw = weight_sums.row<float>(run);
    for (std::int64_t row = run * kRun; row < (run + 1) * kRun && row < input_rows; ++row) {
      const Value* x = norm.input.row<Value>(row);
      const Value* dy = norm.output.row<Value>(row);
      const float scale = norm.scale_of(x, threads);
      const float along = threads.sum(width, [=](int i) {
        return float{dy[i]} * float{w[i]} * float{x[i]};
      }) * scale * scale / static_cast<float>(width);
      threads.fill(dw, width, [=](int i) { return dw[i] + (float{dy[i]} * float{x[i]} * scale); });
      threads.fill(input_gradient.row<Value>(row), width, [=](int i) {
        return scale * ((float{dy[i]} * float{w[i]}) - (float{x[i]} * along));
      });
    }
  }
};

// Applies RoPE. Each kernel row is one head of one token. With `sign` -1 the kernel rotates
// backward, which is also RoPE's backward pass.
struct Rotate {
  static constexpr Kernel kKernel = Kernel::kRope;

  Matrix input;  // [tokens, heads * 2 * half]
  Matrix cos;    // [tokens, half], in float32.
  Matrix sin;
  Matrix output;
  int heads;
  int half;
  float sign;

  template <class Value, class Threads>
  KERNEL_CODE void run(std::int64_t row, const Threads& threads) const {
    const std::int64_t token = row / heads;
    const std::int64_t start = (row % heads) * 2 * half;
    const Value* low = input.row<Value>(token) + start;
    const Value* high = low + half;
    const float* c = cos.row<float>(token);
    const float* s = sin.row<float>(token);
    const float turn = sign;
    Value* y = output.row<Value>(token) + start;
    threads.fill(y, half,
                 [=](int i) { return (float{low[i]} * c[i]) - (float{high[i]} * turn * s[i]); });
    threads.fill(y + half, half,
                 [=](int i) { return (float{high[i]} * c[i]) + (float{low[i]} * turn * s[i]); });
  }
};

struct Swiglu {
  static constexpr Kernel kKernel = Kernel::kSwiglu;

  Matrix gate_up;  // [tokens, 2 * width]
  Matrix output;
  int width;

  template <class Value, class Threads>
  KERNEL_CODE void run(std::int64_t row, const Threads& threads) const {
    const Value* gate = gate_up.row<Value>(row);
    const Value* up = gate + width;
    threads.fill(output.row<Value>(row), width, [=](int i) {
      return float{gate[i]} * float{up[i]} / (1 + Threads::exp(-float{gate[i]}));
    });
  }
};

struct SwigluBackward {
  static constexpr Kernel kKernel = Kernel::kSwiglu;

  Swiglu swiglu;  // The forward kernel, whose `output` here holds the output's gradient.
  Matrix input_gradient;

  template <class Value, class Threads>
  KERNEL_CODE void run(std::int64_t row, const Threads& threads) const {
    const int width = swiglu.width;
    const Value* gate = swiglu.gate_up.row<Value>(row);
    const Value* up = gate + width;
    const Value* dy = swiglu.output.row<Value>(row);
    auto* dx = input_gradient.row<Value>(row);
    const auto openness = [=](int i) { return 1 / (1 + Threads::exp(-float{gate[i]})); };
    threads.fill(dx, width, [=](int i) {
      const float open = openness(i);
      return float{dy[i]} * float{up[i]} * open * (1 + (float{gate[i]} * (1 - open)));
    });
    threads.fill(dx + width, width,
                 [=](int i) { return float{dy[i]} * float{gate[i]} * openness(i); });
  }
};

}  // namespace sluice::kernels
