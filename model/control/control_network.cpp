#include "model/control/control_network.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numbers>
#include <numeric>
#include <utility>

#include "runtime/base/random.h"

namespace sluice {
namespace {

// Layers are numbered as in a torch.nn.Sequential, where each tanh has an index too.
std::string tensor_name(const char* network, int layer, const char* part) {
  return fmt::format("{}.{}.{}", network, 2 * layer, part);
}

std::vector<Layout::Named> shapes_of(const Spaces& spaces, int hidden, int layers,
                                     bool normalizes) {
  std::vector<Layout::Named> shapes;
  for (const auto& [network, last] : {std::pair{"policy", spaces.action_size}, {"value", 1}}) {
    for (int layer = 0; layer <= layers; ++layer) {
      const int outputs = layer == layers ? last : hidden;
      shapes.push_back({tensor_name(network, layer, "weight"),
                        {0, {outputs, layer == 0 ? spaces.observation_size : hidden}}});
      shapes.push_back({tensor_name(network, layer, "bias"), {0, {outputs}}});
    }
  }
  if (!spaces.discrete) shapes.push_back({"log_std", {0, {spaces.action_size}}});
  for (const char* name : {"observation_mean", "observation_variance"}) {
    if (normalizes) shapes.push_back({name, {0, {spaces.observation_size}}});
  }
  return shapes;
}

float choose(std::span<const float> logits, std::optional<std::int64_t> seed, float& action) {
  const auto likeliest = std::ranges::max_element(logits);
  const auto mass = [&](float logit) -> double { return std::exp(logit - *likeliest); };
  const double total = std::transform_reduce(logits.begin(), logits.end(), 0.0, std::plus(), mass);
  auto chosen = seed ? logits.begin() : likeliest;
  if (seed) {
    double rest = random_fraction({*seed}) * total;
    while (chosen + 1 != logits.end() && (rest -= mass(*chosen)) >= 0) ++chosen;
  }
  action = static_cast<float>(chosen - logits.begin());
  return static_cast<float>(*chosen - *likeliest - std::log(total));
}

float choose_each(std::span<const float> logits, const std::vector<int>& groups,
                  std::optional<std::int64_t> seed, std::span<float> action) {
  float logprob = 0;
  for (int i = 0; i < std::ssize(groups); ++i) {
    if (seed && i > 0) seed = static_cast<std::int64_t>(random_bits({*seed, i}));
    logprob += choose(logits.first(groups[i]), seed, action[i]);
    logits = logits.subspan(groups[i]);
  }
  return logprob;
}

// Samples a Gaussian action by the Box-Muller method, and returns its log-prob.
float perturb(std::span<const float> means, const float* log_std, std::optional<std::int64_t> seed,
              std::span<float> action) {
  constexpr double kTurn = 2 * std::numbers::pi;
  double logprob = 0;
  for (int i = 0; i < std::ssize(means); ++i) {
    const double noise = seed ? std::sqrt(-2 * std::log1p(-random_fraction({*seed, i, 0}))) *
                                    std::cos(kTurn * random_fraction({*seed, i, 1}))
                              : 0;
    action[i] = static_cast<float>(means[i] + (std::exp(log_std[i]) * noise));
    logprob -= (((noise * noise) + std::log(kTurn)) / 2) + log_std[i];
  }
  return static_cast<float>(logprob);
}

}  // namespace

ControlNetwork::ControlNetwork(Spaces given, int hidden, int layers, bool normalized)
    : spaces(std::move(given)),
      normalizes(normalized),
      layout(shapes_of(spaces, hidden, layers, normalized)) {
  const auto region = [&](const std::string& name) {
    const auto found = std::ranges::find(layout.tensors, name, &Layout::Named::name);
    return found == layout.tensors.end() ? Region() : found->region;
  };
  for (const auto& [name, linears] : {std::pair{"policy", &policy}, {"value", &value}}) {
    for (int layer = 0; layer <= layers; ++layer) {
      linears->push_back(
          {region(tensor_name(name, layer, "weight")), region(tensor_name(name, layer, "bias"))});
    }
  }
  log_std = region("log_std");
  mean = region("observation_mean");
  variance = region("observation_variance");
}

float ControlNetwork::act(std::span<const float> weights, std::span<const float> observation,
                          std::optional<std::int64_t> seed, std::span<float> action) const {
  std::vector<float> x(observation.begin(), observation.end());
  for (std::size_t i = 0; i < x.size() && normalizes; ++i) {
    const float deviation = std::sqrt(weights[variance.offset + i] + kVarianceFloor);
    x[i] = std::clamp((x[i] - weights[mean.offset + i]) / deviation, -kObservationClip,
                      kObservationClip);
  }
  for (const Linear& linear : policy) {
    std::vector<float> y(linear.bias.shape[0]);
    for (std::size_t row = 0; row < y.size(); ++row) {
      y[row] = std::transform_reduce(x.begin(), x.end(),
                                     &weights[linear.weight.offset + (row * x.size())],
                                     weights[linear.bias.offset + row]);
      if (&linear != &policy.back()) y[row] = 1 - (2 / (std::exp(2 * y[row]) + 1));  // A fast tanh.
    }
    x = std::move(y);
  }
  return spaces.discrete ? choose_each(x, spaces.logit_groups(), seed, action)
                         : perturb(x, &weights[log_std.offset], seed, action);
}

std::string ControlNetwork::description() const {
  nlohmann::json config{{"model_type", "sluice_control"},
                        {"observation_size", spaces.observation_size},
                        {"action_size", spaces.action_size},
                        {"discrete", spaces.discrete},
                        {"hidden_sizes", std::vector(policy.size() - 1, policy[0].bias.shape[0])},
                        {"activation", "tanh"},
                        {"normalize_observations", normalizes}};
  if (!spaces.choices.empty()) config["action_choices"] = spaces.choices;
  if (!spaces.discrete)
    config.update({{"action_center", spaces.center},
                   {"action_scale", spaces.scale},
                   {"action_low", spaces.low},
                   {"action_high", spaces.high}});
  return config.dump(2) + "\n";
}

}  // namespace sluice
