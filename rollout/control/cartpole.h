#pragma once

#include <array>
#include <vector>

#include "rollout/control/environments.h"

namespace sluice {

// The built-in task `cartpole`, which is CartPole-v1: action 0 pushes left and 1 right.
class CartPoles final : public Environments {
 public:
  static constexpr int kObservationSize = 4;
  static constexpr int kActions = 2;

  explicit CartPoles(int count) : carts_(count), rows_(count * width_for(kObservationSize)) {}

  std::span<const float> reset(std::int64_t seed) override;
  std::span<const float> step(std::span<const float> actions) override;

 private:
  struct Cart {
    // The cart's position and speed, and then the pole's angle and angular speed.
    std::array<double, kObservationSize> state{};
    int steps = 0;
  };

  Cart new_cart();

  std::int64_t seed_ = 0;
  std::int64_t draws_ = 0;
  std::vector<Cart> carts_;
  std::vector<float> rows_;
};

}  // namespace sluice
