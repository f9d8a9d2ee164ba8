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
  float offset;  // This is added to the weight. It is 1 in a zero-centred norm, and otherwise 0.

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
    const float base = offset;
    threads.fill(output.row<Value>(row), width,
                 [=](int i) { return float{x[i]} * scale * (base + float{w[i]}); });
  }
};

// Adds a sublayer's result to the residual stream, and norms the sum, which is `norm.input`.
struct AddNorm {
  static constexpr Kernel kKernel = Kernel::kRmsNorm;

  Matrix residual;
  Matrix update;
  Norm norm;

  template <class Value, class Threads>
  KERNEL_CODE void run(std::int64_t row, const Threads& threads) const {
    const Value* x = residual.row<Value>(row);
    const Value* y = update.row<Value>(row);
    threads.fill(norm.input.row<Value>(row), norm.width,
                 [=](int i) { return float{x[i]} + float{y[i]}; });
    norm.run<Value>(row, threads);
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
    const auto gain = [w, base = norm.offset](int i) { return base + float{w[i]}; };
    auto* dw = weight_sums.row<float>(run);
    for (std::int64_t row = run * kRun; row < (run + 1) * kRun && row < input_rows; ++row) {
      const Value* x = norm.input.row<Value>(row);
      const Value* dy = norm.output.row<Value>(row);
      const float scale = norm.scale_of(x, threads);
      const float along = threads.sum(width, [=](int i) {
        return float{dy[i]} * gain(i) * float{x[i]};
      }) * scale * scale / static_cast<float>(width);
      threads.fill(dw, width, [=](int i) { return dw[i] + (float{dy[i]} * float{x[i]} * scale); });
      threads.fill(input_gradient.row<Value>(row), width, [=](int i) {
        return scale * ((float{dy[i]} * gain(i)) - (float{x[i]} * along));
      });
    }
  }
};

// Applies RoPE. Each kernel row is one head of one token. With `sign` -1 the kernel rotates
// backward, which is also RoPE's backward pass.
struct Rotate {
  static constexpr Kernel kKernel = Kernel::kRope;

  Matrix input;  // [tokens, heads * head_dim]
  Matrix cos;    // [tokens, half], in float32.
  Matrix sin;
  Matrix output;
  int heads;
  int head_dim;
  int half;  // The first 2 * half values of a head rotate, and any others are copied.
  float sign;

  template <class Value, class Threads>
  KERNEL_CODE void run(std::int64_t row, const Threads& threads) const {
    const std::int64_t token = row / heads;
    const std::int64_t start = (row % heads) * head_dim;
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
    const Value* rest = high + half;
    threads.fill(y + half + half, head_dim - (2 * half), [=](int i) { return float{rest[i]}; });
  }
};

// Computes gate * sigmoid(gate * (linear + cubic * gate^2)) * up. That is SwiGLU with the default
// coefficients, and with others it is the gating by GELU in its tanh form.
struct Swiglu {
  static constexpr Kernel kKernel = Kernel::kSwiglu;

  Matrix gate_up;  // [tokens, 2 * width]
  Matrix output;
  int width;
  float linear = 1;
  float cubic = 0;

  template <class Threads>
  [[nodiscard]] KERNEL_CODE float sigmoid_at(float x) const {
    return 1 / (1 + Threads::exp(-x * (linear + (cubic * x * x))));
  }

  template <class Value, class Threads>
  KERNEL_CODE void run(std::int64_t row, const Threads& threads) const {
    const Value* gate = gate_up.row<Value>(row);
    const Value* up = gate + width;
    threads.fill(output.row<Value>(row), width, [gate, up, self = *this](int i) {
      return float{gate[i]} * float{up[i]} * self.sigmoid_at<Threads>(float{gate[i]});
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
    const Swiglu forward = swiglu;
    threads.fill(dx, width, [=](int i) {
      const float x{gate[i]};
      const float sigmoid = forward.sigmoid_at<Threads>(x);
      const float slope = forward.linear + (3 * forward.cubic * x * x);
      return float{dy[i]} * float{up[i]} * sigmoid * (1 + (x * slope * (1 - sigmoid)));
    });
    threads.fill(dx + width, width, [=](int i) {
      return float{dy[i]} * float{gate[i]} * forward.sigmoid_at<Threads>(float{gate[i]});
    });
  }
};

}  // namespace sluice::kernels
