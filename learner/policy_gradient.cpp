#include "learner/policy_gradient.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/full.h>
#include <ATen/ops/stack.h>

#include <utility>

#include "model/flat_zeros.h"
#include "model/products.h"
#include "model/tensors.h"
#include "model/transformer.h"

namespace sluice {
namespace {

at::Tensor total(const at::Tensor& values) { return values.detach().sum(at::kDouble); }

}  // namespace

PolicyGradient::PolicyGradient(Architecture model, const Layout& layout, const at::Tensor& weights,
                               const Settings& settings)
    : model_(std::move(model)),
      settings_(settings),
      temperature_(at::full({}, settings.temperature, weights.options().dtype(at::kFloat))),
      weights_(layout, weights),
      gradients_(layout, flat_zeros(layout.size, temperature_.options())) {
  if (settings.objective.kl_coef > 0) reference_.emplace(layout, weights.clone());
}

LossSums PolicyGradient::add(const Pack& pack, const AfterLayer& after_layer) {
  const at::Tensor sums = to_tensor(LossSums().values(), temperature_.device());
  Forward first = forward(pack.first, nullptr);
  for (const MicroBatch& micro : pack.rest) {
    Forward passes = forward(micro, &first);
    backward(micro, passes, sums, {});
  }
  backward(pack.first, first, sums, after_layer);
  return LossSums::of(to_vector<double>(sums));
}

PolicyGradient::Forward PolicyGradient::forward(const MicroBatch& micro, Forward* prefix) const {
  const Keep keep = settings_.recompute ? Keep::kInputs : Keep::kActivations;
  Forward passes{
      {model_, weights_, micro, keep, prefix != nullptr ? &prefix->policy : nullptr, &gradients_},
      {}};
  if (reference_) {
    Pass* earlier = prefix != nullptr && prefix->reference ? &*prefix->reference : nullptr;
    passes.reference.emplace(model_, *reference_, micro, Keep::kNothing, earlier);
  }
  return passes;
}

void PolicyGradient::backward(const MicroBatch& micro, Forward& passes, const at::Tensor& sums,
                              const AfterLayer& after_layer) {
  const at::Device device = weights_.flat.device();
  const at::Tensor hidden = passes.policy.output().detach().requires_grad_();
  const at::Tensor norm_weight = weights_.final_norm.detach().requires_grad_();
  const at::Tensor normed = rms_norm(model_, hidden, norm_weight);

  const at::Tensor targets = to_tensor(micro.targets, device).unsqueeze(1);
  const at::Tensor sampler = to_tensor(micro.sampler_logprobs, device);
  const at::Tensor advantages = to_tensor(micro.advantages, device);
  std::vector<at::Tensor> normed_gradients;
  const std::int64_t at_once = logit_chunk(model_, device);
  for (std::int64_t start = 0; start < targets.size(0); start += at_once) {
    const auto chunk = [&](const at::Tensor& all) { return all.slice(0, start, start + at_once); };
    TokenScores scores{.sampler = chunk(sampler), .advantages = chunk(advantages)};
    if (reference_ && passes.reference) {
      const at::Tensor states = chunk(passes.reference->output());
      scores.reference = policy_of(*reference_, rms_norm(model_, states, reference_->final_norm))
                             .logprobs(chunk(targets))
                             .squeeze(1);
    }
    normed_gradients.push_back(
        backward_through_head(chunk(normed.detach()), chunk(targets), std::move(scores), sums));
  }
  normed.backward(at::cat(normed_gradients));
  gradients_.final_norm.add_(norm_weight.grad());
  passes.policy.backward(hidden.grad(), after_layer);
}

// Goes forward and backward at once, so that a chunk's logits are made once and never kept.
at::Tensor PolicyGradient::backward_through_head(const at::Tensor& normed,
                                                 const at::Tensor& targets, TokenScores scores,
                                                 const at::Tensor& sums) {
  Policy policy = policy_of(weights_, normed);
  scores.proximal = policy.logprobs(targets).squeeze(1);  // There is one update a step.
  scores.current = scores.proximal.detach().requires_grad_();
  const TokenLosses losses = decoupled_objective(scores, settings_.objective);
  losses.loss.sum().backward();
  const auto constant = [&](std::int64_t value) { return at::full({}, value, sums.options()); };
  sums.add_(at::stack({constant(targets.size(0)), total(losses.loss),  // As in LossSums.
                       losses.kl.defined() ? total(losses.kl) : constant(0),
                       total(scores.proximal.sub(scores.sampler).abs()), total(losses.dropped)}));

  const at::Tensor logit_gradient = std::move(policy).backward(targets, scores.current.grad());
  add_product(gradients_.head, logit_gradient.t(), normed);
  return product_of(logit_gradient, weights_.head);
}

Policy PolicyGradient::policy_of(const Weights& weights, const at::Tensor& normed) const {
  return {logits_of(normed, weights), temperature_};
}

}  // namespace sluice
