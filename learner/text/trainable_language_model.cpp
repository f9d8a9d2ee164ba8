#include "learner/text/trainable_language_model.h"

#include <utility>

#include "runtime/base/errors.h"

namespace sluice {

TrainableLanguageModel::TrainableLanguageModel(Settings settings, const OptimizerOptions& optimizer,
                                               const at::TensorOptions& options)
    : settings_(std::move(settings)),
      optimizer_(optimizer),
      options_(options),
      layout_(settings_.start.trained_layout()) {}

at::Tensor TrainableLanguageModel::load(Step step, const ReadWeights& read) {
  sums_ = {};
  held_.clear();
  gradient_.reset();  // Free the old tensors first, so that a recovery takes no extra memory.
  if (!frozen_) frozen_ = settings_.start.frozen(options_);
  const Step reference = settings_.gradient.objective.kl_coef > 0 && !frozen_ ? Step{} : step;
  at::Tensor weights = read(reference);
  gradient_ = std::make_unique<PolicyGradient>(settings_.start.spec, layout_, weights,
                                               settings_.gradient, frozen_);
  if (reference != step) weights.copy_(read(step));
  return weights;
}

void TrainableLanguageModel::take(std::span<const Group> groups) {
  if (optimizer_.updates_per_step() > 1) {
    held_.insert(held_.end(), groups.begin(), groups.end());
  } else {
    sums_ += gradient_->add(packed(groups));
  }
}

void TrainableLanguageModel::begin_step(const UpdateJob& job, GradientSync& /*sync*/,
                                        const ShouldContinue& should_continue) {
  minibatches_.assign(optimizer_.minibatches, {});
  if (optimizer_.updates_per_step() == 1) {
    if (!job.last_pack.empty()) minibatches_[0].push_back(packed(job.last_pack));
    return;
  }
  take(job.last_pack);
  INVARIANT(held_.size() == job.minibatches.size());
  std::vector<std::vector<Group>> dealt(optimizer_.minibatches);
  for (std::size_t i = 0; i < held_.size(); ++i) dealt.at(job.minibatches[i]).push_back(held_[i]);
  held_.clear();
  for (int index = 0; index < optimizer_.minibatches; ++index) {
    const bool is_before_any_update = index == 0 && optimizer_.passes == 1;
    for (std::span rest(dealt[index]); !rest.empty() && should_continue();) {
      const std::size_t count = count_for_a_pack(rest, settings_.micro_batch_tokens);
      Pack& pack = minibatches_[index].emplace_back(packed(rest.first(count)));
      if (!is_before_any_update) gradient_->note_old_logprobs(pack);
      rest = rest.subspan(count);
    }
  }
}

// The last pack's backward pass overlaps with the gradient sync.
LossSums TrainableLanguageModel::complete_gradient(int update, GradientSync& sync,
                                                   const ShouldContinue& should_continue) {
  LossSums sums = gradient_->zero_sums();
  sums += std::exchange(sums_, {});
  const AfterLayer reduce = [&](int layer) { sync.reduce_down_to(unit_of_layer(layer)); };
  const std::vector<Pack>& packs = minibatches_[update % optimizer_.minibatches];
  for (const Pack& pack : packs) {
    if (!should_continue()) break;
    sums += gradient_->add(pack, &pack == &packs.back() ? reduce : AfterLayer());
  }
  return sums;
}

Pack TrainableLanguageModel::packed(std::span<const Group> groups) const {
  return pack_groups(groups, settings_.micro_batch_tokens, settings_.gradient.objective);
}

}  // namespace sluice
