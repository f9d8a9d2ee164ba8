#include "learner/control/control_loss.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/tensor.h>

#include <cmath>
#include <numbers>

#include "learner/loss/objective.h"
#include "model/tensors/tensors.h"

namespace sluice {
namespace {

at::Tensor run_mlp(const std::vector<ControlNetwork::Linear>& layers, const at::Tensor& weights,
                   at::Tensor x) {
  for (const auto& layer : layers) {
    x = at::linear(x, view_of(weights, layer.weight), view_of(weights, layer.bias));
    if (&layer != &layers.back()) x = x.tanh();
  }
  return x;
}

}  // namespace

at::Tensor normalized(const ControlNetwork& network, const at::Tensor& weights,
                      const at::Tensor& observations) {
  if (!network.normalizes) return observations;
  const at::Tensor deviation =
      (view_of(weights, network.variance) + ControlNetwork::kVarianceFloor).sqrt();
  return ((observations - view_of(weights, network.mean)) / deviation)
      .clamp(-ControlNetwork::kObservationClip, ControlNetwork::kObservationClip);
}

at::Tensor values_of(const ControlNetwork& network, const at::Tensor& weights,
                     const at::Tensor& inputs) {
  return run_mlp(network.value, weights, inputs).squeeze(1);
}

ActionScores score_actions(const ControlNetwork& network, const at::Tensor& weights,
                           const Transitions& batch) {
  const at::Tensor outputs = run_mlp(network.policy, weights, batch.inputs);
  if (network.spaces.discrete) {
    const std::vector<int> groups = network.spaces.logit_groups();
    std::vector<at::Tensor> parts =
        outputs.split_with_sizes(Shape(groups.begin(), groups.end()), 1);
    for (at::Tensor& part : parts) part = part.log_softmax(1);
    const at::Tensor all = at::cat(parts, 1);
    const at::Tensor sizes = at::tensor(groups);
    const at::Tensor chosen = batch.actions.to(at::kLong) + (sizes.cumsum(0) - sizes);
    return {all.gather(1, chosen).sum(1), -(all.exp() * all).sum(1)};
  }
  const at::Tensor log_std = view_of(weights, network.log_std);
  const at::Tensor log_scale = log_std + (std::log(2 * std::numbers::pi) / 2);
  const at::Tensor noise = (batch.actions - outputs) / log_std.exp();
  return {-((noise.square() / 2) + log_scale).sum(1),
          (log_scale + 0.5).sum().expand({outputs.size(0)})};
}

LossSums add_control_gradient(const ControlNetwork& network, const at::Tensor& weights,
                              const Transitions& batch, const Objective& objective,
                              double value_coef, const at::Tensor& gradient) {
  const at::Tensor trained = weights.detach().requires_grad_();
  const auto [logprobs, entropies] = score_actions(network, trained, batch);
  const TokenLosses policy =
      token_losses({.current = logprobs,
                    .old_logprobs = batch.old_logprobs,
                    .rollout_logprobs = batch.rollout_logprobs,
                    .advantages = batch.advantages,
                    .entropies = objective.entropy_coef > 0 ? entropies : at::Tensor()},
                   objective);
  const at::Tensor value_loss =
      (values_of(network, trained, batch.inputs) - batch.targets).square().sum();
  const at::Tensor loss = policy.loss.sum() + (value_coef * value_loss);
  loss.backward();
  gradient.add_(trained.grad());

  const auto total = [](const at::Tensor& values) { return values.detach().sum().item<double>(); };
  const auto count = static_cast<double>(batch.inputs.size(0));
  return {.tokens = count,
          .loss = total(loss),
          .logprob_gap = total((batch.old_logprobs - batch.rollout_logprobs).abs()),
          .dropped = total(policy.dropped),
          .clipped = total(policy.clipped),
          .entropy = total(entropies),
          .divisor = count,
          .value_loss = total(value_loss)};
}

}  // namespace sluice
