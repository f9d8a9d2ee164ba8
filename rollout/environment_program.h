#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace sluice {

// A control task of your own, for `task.program`. See examples/environment/.
class Environment {
 public:
  struct Outcome {
    float reward = 0;
    bool terminated = false;  // Nothing can follow.
    bool truncated = false;   // The episode was cut short, as by a time limit.
  };

  virtual ~Environment() = default;

  // Each fills `observation`, and may throw. A choice among actions is one value: its index.
  virtual void reset(std::uint64_t seed, std::span<float> observation) = 0;
  virtual Outcome step(std::span<const float> action, std::span<float> observation) = 0;
};

struct EnvironmentShape {
  int observation_size = 0;
  int choices = 0;  // Of a discrete action. Or else a continuous one has these finite bounds:
  std::vector<double> low{};
  std::vector<double> high{};
};

// Call it from `main`, and return its result. It steps as many environments as a rollout actor asks
// for. What they print goes to that actor's log.
int serve_environments(const EnvironmentShape& shape,
                       const std::function<std::unique_ptr<Environment>()>& make);

}  // namespace sluice
