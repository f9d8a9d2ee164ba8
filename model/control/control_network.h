#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/control/spaces.h"
#include "model/spec/layout.h"

namespace sluice {

// A control task's policy and value networks: two MLPs with tanh between their layers. The policy
// gives logits, or the mean of a Gaussian. The observations' statistics lie among the weights, so
// that they are published, checkpointed and exported with them.
struct ControlNetwork {
  struct Linear {
    Region weight;
    Region bias;
  };
  static constexpr float kVarianceFloor = 1e-8F;
  static constexpr float kObservationClip = 10;  // In deviations.

  ControlNetwork(Spaces given, int hidden, int layers, bool normalized);

  // Fills `action`, and returns its log-prob. With no `seed` it is the likeliest one.
  [[nodiscard]] float act(std::span<const float> weights, std::span<const float> observation,
                          std::optional<std::int64_t> seed, std::span<float> action) const;
  [[nodiscard]] std::string description() const;  // Its config.json.

  Spaces spaces;
  bool normalizes;
  Layout layout;
  std::vector<Linear> policy;
  std::vector<Linear> value;
  Region log_std;  // These three have no shape if they are absent.
  Region mean;
  Region variance;
};

}  // namespace sluice
