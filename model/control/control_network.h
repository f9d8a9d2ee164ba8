#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/control/spaces.h"
#include "model/spec/layout.h"

namespace sluice {

// The policy and value networks of a control task such as CartPole: two MLPs with tanh between
// their layers. The policy outputs logits, or the mean of a Gaussian. The observation statistics
// are stored among the weights, so that they are published, checkpointed and exported with the
// weights.
struct ControlNetwork {
  struct Linear {
    Region weight;
    Region bias;
  };
  static constexpr float kVarianceFloor = 1e-8F;
  static constexpr float kObservationClip = 10;  // The limit is in standard deviations.

  ControlNetwork(Spaces given, int hidden, int layers, bool normalized);

  // Fills `action`, and returns its log-prob. Without a `seed`, the likeliest action is taken.
  [[nodiscard]] float act(std::span<const float> weights, std::span<const float> observation,
                          std::optional<std::int64_t> seed, std::span<float> action) const;
  [[nodiscard]] std::string description() const;  // Returns the text of the network's config.json.

  Spaces spaces;
  bool normalizes;
  Layout layout;
  std::vector<Linear> policy;
  std::vector<Linear> value;
  Region log_std;  // Each of these three regions has no shape if it is absent.
  Region mean;
  Region variance;
};

}  // namespace sluice
