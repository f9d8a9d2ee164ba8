#pragma once

#include <cmath>

#include "kernels/choice.h"
#include "kernels/rows.h"

namespace sluice::kernels {

// A fused AdamW update, written as a row kernel (see rows.h), which also zeroes the gradient. Each
// row is kRun consecutive weights, which stay in the L1 cache, so that memory is traversed once.
struct AdamWUpdate {
  static constexpr Kernel kKernel = Kernel::kAdamW;
  static constexpr int kRun = 1024;

  std::int64_t count;
  float* master;
  float* gradient;
  float* first_moment;
  float* second_moment;
  void* working;  // If not null, this receives the new weights in the compute dtype.
  float gradient_scale;
  float one_minus_beta1;  // 1 - beta1: the gradient's weight in the first moment.
  float one_minus_beta2;
  float decay;  // The learning rate times the weight decay.
  float step_size;
  float deviation_scale;  // This and `step_size` include the moments' bias correction.
  float epsilon;

  template <class Value, class Threads>
  KERNEL_CODE void run(std::int64_t row, const Threads& threads) const {
    const AdamWUpdate k = *this;  // A store through the pointers cannot alias this copy.
    const std::int64_t start = row * kRun;
    const int width = count - start < kRun ? static_cast<int>(count - start) : kRun;
    float* w = master + start;
    float* g = gradient + start;
    float* m = first_moment + start;
    float* v = second_moment + start;
    threads.fill(m, width, [=](int i) {
      return m[i] + (k.one_minus_beta1 * ((g[i] * k.gradient_scale) - m[i]));
    });
    threads.fill(v, width, [=](int i) {
      const float scaled = g[i] * k.gradient_scale;
      return v[i] + (k.one_minus_beta2 * ((scaled * scaled) - v[i]));
    });
    threads.fill(w, width, [=](int i) {
      const float deviation = (sqrtf(v[i]) * k.deviation_scale) + k.epsilon;
      return w[i] - ((k.decay * w[i]) + (k.step_size * m[i] / deviation));
    });
    threads.fill(g, width, [](int /*i*/) { return 0.0F; });
    if (working != nullptr)
      threads.fill(static_cast<Value*>(working) + start, width, [=](int i) { return w[i]; });
  }
};

}  // namespace sluice::kernels
