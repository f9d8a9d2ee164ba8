#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace sluice {

// The interface for your own environment in C++, which a config names as `task.program`. See
// examples/environment/.
class Environment {
 public:
  struct Outcome {
    float reward = 0;
    bool terminated = false;  // The episode reached a terminal state.
    bool truncated = false;   // The episode was cut short, as by a time limit.
  };

  virtual ~Environment() = default;

  // Both methods fill `observation`, and may throw. A discrete action is one value: its index.
  virtual void reset(std::uint64_t seed, std::span<float> observation) = 0;
  virtual Outcome step(std::span<const float> action, std::span<float> observation) = 0;
};

struct EnvironmentShape {
  int observation_size = 0;
  int choices = 0;  // The number of discrete actions, or 0 for a continuous action.
  // The finite bounds of each dimension of a continuous action.
  std::vector<double> low{};
  std::vector<double> high{};
};

// Call this from `main`, and return its result. It steps as many environments as a rollout actor
// asks for. Whatever the environments print goes to that actor's log.
int serve_environments(const EnvironmentShape& shape,
                       const std::function<std::unique_ptr<Environment>()>& make);

}  // namespace sluice
