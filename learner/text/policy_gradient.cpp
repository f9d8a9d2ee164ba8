#include "learner/text/policy_gradient.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/full.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>

#include <utility>
#include <vector>

#include "model/layers/decoder.h"
#include "model/ops/matmul.h"
#include "model/spec/working_set.h"
#include "model/tensors/flat_zeros.h"
#include "model/tensors/tensors.h"

namespace sluice {

PolicyGradient::PolicyGradient(ModelSpec model, const Layout& layout, const at::Tensor& weights,
                               const Settings& settings,
                               const std::optional<ReplicatedParams>& frozen)
    : model_(std::move(model)),
      settings_(settings),
      temperature_(at::full({}, settings.temperature, weights.options().dtype(at::kFloat))),
      weights_(layout, weights, frozen),
      gradients_(layout, flat_zeros(layout.size, temperature_.options())) {
  if (settings.objective.kl_coef > 0)
    reference_ = frozen ? *frozen : ReplicatedParams(layout, weights.clone());
}

void PolicyGradient::note_old_logprobs(Pack& pack) const {
  const auto note = [&](MicroBatch& micro, ForwardBackward* prefix) {
    ForwardBackward pass(model_, weights_, weights_.flat().options(), micro,
                         ActivationMode::kNothing, prefix);
    micro.old_logprobs = to_vector<float>(logprobs(weights_, pass, micro));
    return pass;
  };
  ForwardBackward first = note(pack.first, nullptr);
  for (MicroBatch& micro : pack.rest) note(micro, &first);
}

// A sample's first token is in `first` and all its other tokens are in one micro-batch, so the
// sample's entry in `log_ratio_sums` is complete before either micro-batch goes backward.
LossSums PolicyGradient::add(const Pack& pack, const AfterLayer& after_layer) {
  const at::Device device = temperature_.device();
  LossSums sums = zero_sums();
  sums.divisor = pack.divisor;
  const at::Tensor values = to_tensor(sums.values(), device);
  Totals totals{values.slice(0, 0, LossSums::kBeforeDivisor),
                values.slice(0, LossSums::kBeforeOverruled),
                {},
                {}};
  if (settings_.objective.ratio == Ratio::kSequence && !pack.first.old_logprobs.empty()) {
    totals.lengths = to_tensor(pack.lengths, device);
    totals.log_ratio_sums = at::zeros(totals.lengths.sizes(), totals.lengths.options());
  }
  Forward first = forward(pack.first, nullptr, totals);
  for (const MicroBatch& micro : pack.rest) {
    Forward passes = forward(micro, &first, totals);
    backward(micro, passes, totals, {});
  }
  backward(pack.first, first, totals, after_layer);
  return sums.assign(to_vector<double>(values));
}

LossSums PolicyGradient::zero_sums() const {
  if (model_.moe() == nullptr) return {};
  return {.expert_load =
              std::vector(model_.moe_layers(), std::vector<double>(model_.moe()->experts))};
}

PolicyGradient::Forward PolicyGradient::forward(const MicroBatch& micro, Forward* prefix,
                                                const Totals& totals) const {
  const ActivationMode mode =
      settings_.recompute ? ActivationMode::kInputs : ActivationMode::kActivations;
  Forward passes{{model_, weights_, weights_.flat().options(), micro, mode,
                  prefix != nullptr ? &prefix->policy : nullptr, &gradients_},
                 {}};
  if (const ForwardBackward& policy = passes.policy; policy.expert_load().defined())
    totals.of_experts.add_(
        at::cat({policy.overruled().unsqueeze(0), policy.expert_load().flatten()}));
  // The reference is another model than the sampler, so it chooses its own experts.
  if (reference_) {
    ForwardBackward* earlier =
        prefix != nullptr && prefix->reference ? &*prefix->reference : nullptr;
    passes.reference.emplace(model_, *reference_, weights_.flat().options(), micro,
                             ActivationMode::kNothing, earlier, nullptr, ExpertChoice::kOwn);
  }
  if (totals.log_ratio_sums.defined()) {
    const at::Device device = temperature_.device();
    totals.log_ratio_sums.index_add_(
        0, to_tensor(micro.samples, device),
        logprobs(weights_, passes.policy, micro) - to_tensor(micro.old_logprobs, device));
  }
  return passes;
}

void PolicyGradient::backward(const MicroBatch& micro, Forward& passes, const Totals& totals,
                              const AfterLayer& after_layer) {
  const at::Device device = temperature_.device();
  const at::Tensor hidden = passes.policy.output().detach().requires_grad_();
  const at::Tensor norm_weight = weights_.gather_head().norm.detach().requires_grad_();
  const at::Tensor normed = final_norm(model_, hidden, norm_weight);

  const at::Tensor targets = to_tensor(micro.targets, device).unsqueeze(1);
  const at::Tensor loss_weights = to_tensor(micro.weights, device);
  const TokenScores all = known_scores(micro, passes, totals);
  std::vector<at::Tensor> normed_gradients;
  const std::int64_t at_once = logit_chunk(model_, !device.is_cpu());
  for (std::int64_t start = 0; start < targets.size(0); start += at_once) {
    const auto chunk = [&](const at::Tensor& whole) {
      return whole.defined() ? whole.slice(0, start, start + at_once) : whole;
    };
    normed_gradients.push_back(
        backward_through_head(chunk(normed.detach()), chunk(targets), chunk(loss_weights),
                              {.old_logprobs = chunk(all.old_logprobs),
                               .rollout_logprobs = chunk(all.rollout_logprobs),
                               .reference = chunk(all.reference),
                               .advantages = chunk(all.advantages),
                               .sequence_log_ratio = chunk(all.sequence_log_ratio)},
                              totals.of_loss));
  }
  normed.backward(at::cat(normed_gradients));
  if (const at::Tensor sum = gradients_.gather_head().norm; sum.defined())
    sum.add_(norm_weight.grad());
  passes.policy.backward(hidden.grad(), after_layer);
}

// Returns the inputs of the loss that need no gradient.
TokenScores PolicyGradient::known_scores(const MicroBatch& micro, const Forward& passes,
                                         const Totals& totals) const {
  const at::Device device = temperature_.device();
  TokenScores scores{.rollout_logprobs = to_tensor(micro.rollout_logprobs, device),
                     .advantages = to_tensor(micro.advantages, device)};
  if (!micro.old_logprobs.empty()) scores.old_logprobs = to_tensor(micro.old_logprobs, device);
  if (reference_ && passes.reference)
    scores.reference = logprobs(*reference_, *passes.reference, micro);
  if (totals.log_ratio_sums.defined()) {
    scores.sequence_log_ratio =
        (totals.log_ratio_sums / totals.lengths).index_select(0, to_tensor(micro.samples, device));
  }
  return scores;
}

// Runs the head forward and backward together, so that a chunk's logits are computed once and never
// kept.
at::Tensor PolicyGradient::backward_through_head(const at::Tensor& normed,
                                                 const at::Tensor& targets,
                                                 const at::Tensor& loss_weights, TokenScores scores,
                                                 const at::Tensor& sums) {
  at::Tensor logits = logits_of(model_, normed, weights_.gather_head());
  const at::Tensor slopes = slopes_of_cap(model_, logits);
  TokenDistribution distribution(std::move(logits), temperature_);
  scores.current = distribution.logprobs(targets).squeeze(1).detach().requires_grad_();
  if (!scores.old_logprobs.defined()) scores.old_logprobs = scores.current.detach();
  if (settings_.objective.entropy_coef > 0)
    scores.entropies = distribution.entropies().requires_grad_();
  const TokenLosses losses = decoupled_objective(scores, settings_.objective);
  const at::Tensor loss = losses.loss * loss_weights;
  loss.sum().backward();

  const auto constant = [&](std::int64_t value) { return at::full({}, value, sums.options()); };
  const auto total = [&](const at::Tensor& values) {
    return values.defined() ? values.detach().sum(at::kDouble) : constant(0);
  };
  sums.add_(at::stack({constant(targets.size(0)), total(loss), total(losses.kl),
                       total((scores.old_logprobs - scores.rollout_logprobs).abs()),
                       total(losses.dropped), total(losses.clipped), total(scores.entropies)}));

  const at::Tensor logit_gradient =
      std::move(distribution)
          .backward(normed.scalar_type(), targets, scores.current.grad(),
                    scores.entropies.defined() ? scores.entropies.grad() : at::Tensor());
  if (slopes.defined()) logit_gradient.mul_(slopes);
  if (const at::Tensor sum = gradients_.gather_head().matrix; sum.defined())
    ops::add_matmul(sum, logit_gradient.t(), normed);
  return ops::matmul(logit_gradient, weights_.gather_head().matrix);
}

at::Tensor PolicyGradient::logprobs(const ParamStore& weights, const ForwardBackward& pass,
                                    const MicroBatch& micro) const {
  const at::Device device = temperature_.device();
  const std::int64_t at_once = logit_chunk(model_, !device.is_cpu());
  const auto targets = to_tensor(micro.targets, device).unsqueeze(1).split(at_once);
  auto chunks = final_norm(model_, pass.output(), weights.gather_head().norm).split(at_once);
  for (std::size_t i = 0; i < chunks.size(); ++i) {
    chunks[i] = TokenDistribution(logits_of(model_, chunks[i], weights.gather_head()), temperature_)
                    .logprobs(targets[i]);
  }
  return at::cat(chunks).squeeze(1);
}

}  // namespace sluice
