#include "model/ops/cpu/product.h"

#include "model/ops/cpu/product_block.h"
#include "model/ops/cpu/vectors.h"

namespace sluice::cpu {

template <class Value>
void multiply(const Product& product) {
  with_arithmetic_for<Value>([p = product]<class Arithmetic>(Arithmetic) {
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

template void multiply<float>(const Product&);
template void multiply<c10::BFloat16>(const Product&);

}  // namespace sluice::cpu
