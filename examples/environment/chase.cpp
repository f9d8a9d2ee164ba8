// A control task in C++: move along a line, to a target that is somewhere else in each episode.

#include <cmath>
#include <random>

#include "rollout/environment_program.h"

namespace {

class Chase final : public sluice::Environment {
 public:
  void reset(std::uint64_t seed, std::span<float> observation) override {
    std::mt19937_64 random(seed);
    target_ = std::uniform_real_distribution<float>(-1, 1)(random);
    position_ = 0;
    steps_ = 0;
    observe(observation);
  }

  Outcome step(std::span<const float> action, std::span<float> observation) override {
    position_ += action[0];
    observe(observation);
    return {.reward = -std::abs(target_ - position_), .truncated = ++steps_ == 20};
  }

 private:
  void observe(std::span<float> observation) const {
    observation[0] = position_;
    observation[1] = target_;
  }

  float position_ = 0;
  float target_ = 0;
  int steps_ = 0;
};

}  // namespace

int main() {
  return sluice::serve_environments({.observation_size = 2, .low = {-0.2}, .high = {0.2}},
                                    [] { return std::make_unique<Chase>(); });
}
