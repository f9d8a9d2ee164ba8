#pragma once

#include <cmath>

#include "kernels/choice.h"
#include "kernels/rows.h"

namespace sluice::kernels {

// One update of some weights, which leaves their gradient at zero. Its rows are runs of kRun, which
// stay in the nearest cache, so that memory is gone through once.
struct AdamWUpdate {
  static constexpr Kernel kKernel = Kernel::kAdamW;
  static constexpr int kRun = 1024;

  std::int64_t count;
  float* master;
  float* gradient;
  float* first_moment;
  float* second_moment;
  void* working;  // If not null, gets the new weights as Values.
  float gradient_scale;
  float first_share;  // Of the gradient in each moment: 1 - beta.
  float second_share;
  float decay;  // The rate times the weight decay.
  float step_size;
  float deviation_scale;  // With `step_size`, it corrects the moments' bias.
  float epsilon;

  template <class Value, class Threads>
  KERNEL_CODE void run(std::int64_t row, const Threads& threads) const {
    const AdamWUpdate k = *this;  // A store through the pointers cannot change a copy.
    const std::int64_t start = row * kRun;
    const int width = count - start < kRun ? static_cast<int>(count - start) : kRun;
    float* w = master + start;
    float* g = gradient + start;
    float* m = first_moment + start;
    float* v = second_moment + start;
    threads.fill(m, width, [=](int i) {
      return m[i] + (k.first_share * ((g[i] * k.gradient_scale) - m[i]));
    });
    threads.fill(v, width, [=](int i) {
      const float scaled = g[i] * k.gradient_scale;
      return v[i] + (k.second_share * ((scaled * scaled) - v[i]));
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
