#include "model/ops/cpu/matmul.h"

#include "model/ops/cpu/matmul_block.h"
#include "model/ops/cpu/vectors.h"

namespace sluice::cpu {

template <class Value>
void multiply(const Matmul& matmul) {
  with_arithmetic_for<Value>([p = matmul]<class Arithmetic>(Arithmetic) {
    constexpr int kLanes = Arithmetic::kLanes;
    std::int64_t column = 0;
    if constexpr (kLanes == 16) {
      for (; column + 64 <= p.columns; column += 64) multiply_columns<Arithmetic, 4>(p, column);
    }
    for (; column + (2 * kLanes) <= p.columns; column += 2 * kLanes)
      multiply_columns<Arithmetic, 2>(p, column);
    if (column < p.columns) multiply_columns<Arithmetic, 1>(p, column);
  });
}

template void multiply<float>(const Matmul&);
template void multiply<c10::BFloat16>(const Matmul&);

}  // namespace sluice::cpu
