#pragma once

#include <cstdint>
#include <initializer_list>
#include <numeric>
#include <vector>

namespace sluice {

// Returns random bits that depend on `keys` alone, and are the same on every machine and in every
// release. Each key goes through SplitMix64's output function.
constexpr std::uint64_t random_bits(std::initializer_list<std::int64_t> keys) {
  std::uint64_t state = 0;
  for (const std::int64_t key : keys) {
    state += static_cast<std::uint64_t>(key) + 0x9e3779b97f4a7c15U;
    state = (state ^ (state >> 30U)) * 0xbf58476d1ce4e5b9U;
    state = (state ^ (state >> 27U)) * 0x94d049bb133111ebU;
    state ^= state >> 31U;
  }
  return state;
}

// Returns a number that is uniform in [0, 1) and depends on `keys` alone.
constexpr double random_fraction(std::initializer_list<std::int64_t> keys) {
  return static_cast<double>(random_bits(keys) >> 11U) * 0x1p-53;
}

// Returns a permutation of 0 to count - 1 that depends on `seed` and `round` alone. std::shuffle is
// not used, because its result differs between standard libraries.
inline std::vector<std::int32_t> random_order(std::int64_t count, std::int64_t seed,
                                              std::int64_t round) {
  std::vector<std::int32_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (std::int64_t last = count - 1; last > 0; --last)
    std::swap(order[last], order[random_bits({seed, round, last}) % (last + 1)]);
  return order;
}

}  // namespace sluice
