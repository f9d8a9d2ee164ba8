#pragma once

#include <chrono>
#include <cstdint>
#include <initializer_list>

#include "runtime/base/clock.h"
#include "runtime/base/random.h"

namespace sluice::sim {

// A simulation's only source of randomness. A seed gives the same numbers on every machine.
class Rng {
 public:
  explicit Rng(std::int64_t seed) : seed_(seed) {}

  int below(std::size_t bound) { return static_cast<int>(random_bits({seed_, ++rolls_}) % bound); }
  int from(int least, int most) { return least + below(most - least + 1); }
  bool chance(double share) { return share > 0 && random_fraction({seed_, ++rolls_}) < share; }
  Duration up_to(Duration most) {
    return std::chrono::microseconds(below((most / std::chrono::microseconds(1)) + 1));
  }
  template <class T>
  T among(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

 private:
  std::int64_t seed_;
  std::int64_t rolls_ = 0;
};

}  // namespace sluice::sim
