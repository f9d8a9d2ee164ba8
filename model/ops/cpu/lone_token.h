#pragma once

#include <algorithm>
#include <span>

#include "model/ops/cpu/matmul_block.h"

// The two products of attention for one token, which read keys and values where they lie in the
// cache. A copy in a matmul's layout would cost more than the few query heads that use it. Call
// these functions inside `vectorized`.
namespace sluice::cpu {

// The keys or the values of one head, for some places of a context.
template <class Value>
struct CachedHead {
  const Value* start;
  std::int64_t slot_stride;
  std::int64_t size;  // This must be a whole number of vectors.
  std::span<const std::int64_t> slots;

  static constexpr int kAtOnce = 4;
  using Places = std::array<const Value*, kAtOnce>;

  // Returns the places from `first` on, where the last stands in for any beyond it, and prefetches
  // some later ones.
  [[nodiscard]] Places from(std::int64_t first) const {
    constexpr std::int64_t kAhead = 16;
    const auto place = [&](std::int64_t index) {
      return start + (slots[std::min(index, std::ssize(slots) - 1)] * slot_stride);
    };
    Places places;
    unrolled<kAtOnce>([&](auto i) {
      places[i] = place(first + i);
      const Value* later = place(first + kAhead + i);
      for (std::int64_t column = 0; column < size; column += 64 / sizeof(Value))
        __builtin_prefetch(later + column);
    });
    return places;
  }
};

template <int kLanes>
Register<kLanes> floats_at(const float* from) {
  return Register<kLanes>::at(from);
}
template <int kLanes>
Register<kLanes> floats_at(const c10::BFloat16* from) {
  // NOLINTNEXTLINE(modernize-use-using): it would lose the attribute.
  typedef std::uint16_t Halves __attribute__((vector_size(2 * kLanes)));
  Halves halves;
  std::memcpy(&halves, from, sizeof halves);
  const auto bits = __builtin_convertvector(halves, typename Register<kLanes>::Bits) << 16U;
  return {reinterpret_cast<typename Register<kLanes>::Type>(bits)};
}

template <int kLanes>
float sum_of_lanes(const Register<kLanes>& vector) {
  const auto& lanes = vector.values;
  if constexpr (kLanes == 4) {
    return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]);
  } else {
    std::array<Register<kLanes / 2>, 2> halves;
    std::memcpy(halves.data(), &lanes, sizeof lanes);
    return sum_of_lanes<kLanes / 2>({halves[0].values + halves[1].values});
  }
}

// Sets `scores` [rows, places] to `queries` [rows, size] times the keys. It may write up to three
// more scores in each row.
template <int kLanes, class Value>
void score_in_place(std::int64_t rows, Strided<Value> queries, const CachedHead<Value>& keys,
                    float* scores, std::int64_t stride) {
  constexpr int kAtOnce = CachedHead<Value>::kAtOnce;
  for (std::int64_t first = 0; first < std::ssize(keys.slots); first += kAtOnce) {
    const auto places = keys.from(first);
    for (std::int64_t row = 0; row < rows; ++row) {
      std::array<Register<kLanes>, kAtOnce> sums;
      unrolled<kAtOnce>([&](auto i) { sums[i] = Register<kLanes>(); });
      for (std::int64_t column = 0; column < keys.size; column += kLanes) {
        const auto query = floats_at<kLanes>(queries.from(row, column).values);
        unrolled<kAtOnce>([&](auto i) {
          sums[i].values += query.values * floats_at<kLanes>(places[i] + column).values;
        });
      }
      float* to = scores + (row * stride) + first;
      unrolled<kAtOnce>([&](auto i) { to[i] = sum_of_lanes(sums[i]); });
    }
  }
}

// Sets `result` [rows, size] to `weights` [rows, places] times the values. Up to three more weights
// in each row are read, and must be 0.
template <int kLanes, class Value>
void mix_in_place(std::int64_t rows, Strided<Value> weights, const CachedHead<Value>& values,
                  float* result) {
  constexpr int kAtOnce = CachedHead<Value>::kAtOnce;
  std::fill_n(result, rows * values.size, 0);
  for (std::int64_t first = 0; first < std::ssize(values.slots); first += kAtOnce) {
    const auto places = values.from(first);
    for (std::int64_t row = 0; row < rows; ++row) {
      std::array<float, kAtOnce> factors;
      unrolled<kAtOnce>([&](auto i) { factors[i] = *weights.from(row, first + i).values; });
      for (std::int64_t column = 0; column < values.size; column += kLanes) {
        float* to = result + (row * values.size) + column;
        Register<kLanes> sum = Register<kLanes>::at(to);
        unrolled<kAtOnce>([&](auto i) {
          sum.values += factors[i] * floats_at<kLanes>(places[i] + column).values;
        });
        sum.store(to);
      }
    }
  }
}

}  // namespace sluice::cpu
