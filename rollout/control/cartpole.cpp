#include "rollout/control/cartpole.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "runtime/base/random.h"

namespace sluice {
namespace {

constexpr double kGravity = 9.8;
constexpr double kPoleMass = 0.1;
constexpr double kTotalMass = kPoleMass + 1;
constexpr double kHalfLength = 0.5;
constexpr double kMoment = kPoleMass * kHalfLength;
constexpr double kForce = 10;
constexpr double kSeconds = 0.02;
constexpr double kFarthest = 2.4;
constexpr double kSteepest = 12 * 2 * std::numbers::pi / 360;
constexpr int kMaxEpisodeSteps = 500;

// Takes one explicit Euler step. Returns whether the cart or the pole is out of bounds.
bool push(std::array<double, 4>& state, double force) {
  auto& [x, speed, angle, spin] = state;
  const double cos = std::cos(angle);
  const double sin = std::sin(angle);
  const double thrust = (force + (kMoment * (spin * spin) * sin)) / kTotalMass;
  const double spin_change = ((kGravity * sin) - (cos * thrust)) /
                             (kHalfLength * ((4.0 / 3) - (kPoleMass * (cos * cos) / kTotalMass)));
  x += kSeconds * speed;
  speed += kSeconds * (thrust - (kMoment * spin_change * cos / kTotalMass));
  angle += kSeconds * spin;
  spin += kSeconds * spin_change;
  return std::abs(x) > kFarthest || std::abs(angle) > kSteepest;
}

}  // namespace

std::span<const float> CartPoles::reset(std::int64_t seed) {
  seed_ = seed;
  draws_ = 0;
  auto row = rows_.begin();
  for (Cart& cart : carts_) {
    cart = new_cart();
    row = std::ranges::copy(cart.state, row + kObservations + kObservationSize).out;
  }
  return rows_;
}

std::span<const float> CartPoles::step(std::span<const float> actions) {
  auto row = rows_.begin();
  auto action = actions.begin();
  for (Cart& cart : carts_) {
    const bool has_fallen = push(cart.state, *action++ == 1 ? kForce : -kForce);
    const bool has_ended = ++cart.steps == kMaxEpisodeSteps || has_fallen;
    row[kReward] = 1;
    row[kTerminated] = has_fallen ? 1 : 0;
    row[kEnded] = has_ended ? 1 : 0;
    row = std::ranges::copy(cart.state, row + kObservations).out;
    if (has_ended) cart = new_cart();
    row = std::ranges::copy(cart.state, row).out;
  }
  return rows_;
}

// A cart starts at float32 values, so that its first observation is enough to replay an episode.
CartPoles::Cart CartPoles::new_cart() {
  Cart cart;
  for (double& value : cart.state)
    value = static_cast<float>((random_fraction({seed_, draws_++}) - 0.5) / 10);
  return cart;
}

}  // namespace sluice
