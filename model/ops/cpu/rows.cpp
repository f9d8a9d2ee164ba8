#include "model/ops/cpu/rows.h"

#include <algorithm>
#include <cmath>

#include "model/ops/cpu/vectors.h"
#include "runtime/base/number.h"

namespace sluice::cpu {
namespace {

// On a CPU, the threads that share one row of a row kernel (see kernels/rows.h) are a single core.
struct Core {
  static float sum(int count, auto term) {
    constexpr int kAtOnce = 2048;  // One float32 sum of a vocabulary would lose its small terms.
    double total = 0;
    for (int first = 0; first < count; first += kAtOnce) {
      const int end = std::min(count, first + kAtOnce);
      float part = 0;
#pragma omp simd reduction(+ : part)
      for (int i = first; i < end; ++i) part += term(i);
      total += part;
    }
    return static_cast<float>(total);
  }
  static float largest(int count, auto term) { return largest_of(count, term); }
  template <class Value>
  static void fill(Value* to, int count, auto term) {
#pragma omp simd
    for (int i = 0; i < count; ++i) assign(to[i], term(i));
  }
  static void store(float* to, float value) { *to = value; }
  static void sync() {}
  static float exp(float x) { return exponential(x); }
};

template <class Value, class Kernel>
void for_each_row(const Kernel& kernel, kernels::Extent extent) {
  constexpr std::int64_t kValuesAtOnce = 1 << 14;  // Fewer values are not worth waking a thread.
  const std::int64_t at_once = divide_rounding_up(kValuesAtOnce, extent.width);
#pragma omp parallel for num_threads(thread_count()) \
    schedule(static) if (extent.rows >= 2 * at_once)
  for (std::int64_t first = 0; first < extent.rows; first += at_once) {
    vectorized([&, end = std::min(first + at_once, extent.rows)](auto /*lanes*/) {
      for (std::int64_t row = first; row < end; ++row) kernel.template run<Value>(row, Core());
    });
  }
}

}  // namespace

void run_rows(const kernels::RowKernel& kernel, kernels::Extent extent) {
  std::visit(
      [&](const auto& chosen) {
        extent.bfloat16 ? for_each_row<at::BFloat16>(chosen, extent)
                        : for_each_row<float>(chosen, extent);
      },
      kernel);
}

}  // namespace sluice::cpu
