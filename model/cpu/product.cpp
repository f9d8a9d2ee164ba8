#include "model/cpu/product.h"

#include "model/cpu/product_block.h"
#include "model/cpu/vectors.h"

namespace sluice::cpu {

void multiply(const Product& product) {
  vectorized([p = product]<int kLanes>(Lanes<kLanes>) {
    std::int64_t column = 0;
    if constexpr (kLanes == 16) {
      for (; column + 64 <= p.columns; column += 64) multiply_columns<Floats<16>, 4>(p, column);
    }
    for (; column + (2 * kLanes) <= p.columns; column += 2 * kLanes)
      multiply_columns<Floats<kLanes>, 2>(p, column);
    if (column < p.columns) multiply_columns<Floats<kLanes>, 1>(p, column);
  });
}

}  // namespace sluice::cpu
