#include "learner/control/trainable_actor_critic.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "learner/loss/advantages.h"
#include "model/io/weights.h"
#include "model/tensors/tensors.h"
#include "runtime/base/random.h"

namespace sluice {
namespace {

struct Moments {
  at::Tensor mean;
  at::Tensor variance;
};

// Returns the mean and variance of each column over the rows of all ranks, in float64.
Moments moments_of(const at::Tensor& rows, GradientSync& sync) {
  const at::Tensor exact = rows.to(at::kDouble);
  std::vector<double> sums = to_vector<double>(at::cat({exact.sum(0), exact.square().sum(0)}));
  sums.push_back(static_cast<double>(rows.size(0)));
  sync.all_reduce_sum(sums);
  const at::Tensor means = (to_tensor(sums, at::kCPU).slice(0, 0, -1) / sums.back()).view({2, -1});
  return {means[0], (means[1] - means[0].square()).clamp_min(0)};
}

}  // namespace

TrainableActorCritic::TrainableActorCritic(Settings settings, const OptimizerOptions& optimizer)
    : settings_(std::move(settings)),
      minibatches_(optimizer.minibatches),
      weights_(at::zeros({settings_.network.layout.size}, at::kFloat)),
      gradient_(at::zeros_like(weights_)) {}

// Each matrix has the scale of an orthogonal initialization. The policy's last matrix is small, so
// that the policy starts near uniform.
WeightReader TrainableActorCritic::starting_weights() const {
  if (!settings_.start.empty()) return reader_of(settings_.start, layout());
  const ControlNetwork& network = settings_.network;
  const at::Tensor flat = at::zeros_like(weights_);
  const at::Generator generator = at::detail::createCPUGenerator(settings_.seed);
  for (const auto& [layers, last_gain] :
       {std::pair{&network.policy, 0.01}, {&network.value, 1.0}}) {
    for (const auto& layer : *layers) {
      const double gain = &layer == &layers->back() ? last_gain : std::numbers::sqrt2;
      view_of(flat, layer.weight)
          .normal_(0, gain / std::sqrt(std::ranges::max(layer.weight.shape)), generator);
    }
  }
  if (network.normalizes) view_of(flat, network.variance).fill_(1);
  return [flat](Slice slice, const at::Tensor& values) { values.copy_(part_of(flat, slice)); };
}

void TrainableActorCritic::reset() {
  held_.clear();
  gradient_.zero_();
}

void TrainableActorCritic::take(std::span<const Group> groups) {
  for (const Group& group : groups) held_.push_back(std::get<TransitionBatch>(group));
}

void TrainableActorCritic::begin_step(const UpdateJob& job, GradientSync& sync,
                                      const ShouldContinue& /*should_continue*/) {
  take(job.last_pack);
  transition_batches_ = std::exchange(held_, {});
  const ControlNetwork& network = settings_.network;
  const int seen = network.spaces.observation_size;
  const int acted = network.spaces.action_width();
  const std::int64_t width = TransitionBatch::width_for(seen, acted);
  std::vector<float> flat;
  for (const TransitionBatch& transition_batch : transition_batches_) {
    INVARIANT(transition_batch.transitions.size() == transition_batch.size() * width);
    flat.insert(flat.end(), transition_batch.transitions.begin(),
                transition_batch.transitions.end());
  }
  const at::Tensor rows = to_tensor(flat, at::kCPU).view({std::ssize(flat) / width, width});
  observations_ = rows.narrow(1, TransitionBatch::kObservation, seen);
  batch_ = {normalized(network, weights_, observations_), rows.narrow(1, width - acted, acted),
            rows.select(1, TransitionBatch::kLogprob)};
  batch_.old_logprobs = score_actions(network, weights_, batch_).logprobs;

  const at::Tensor values = values_of(network, weights_, batch_.inputs);
  const at::Tensor reached = values_of(
      network, weights_,
      normalized(network, weights_, rows.narrow(1, TransitionBatch::kObservation + seen, seen)));
  std::vector<float> all;
  for (const TransitionBatch& transition_batch : transition_batches_) {
    const std::vector<float> own =
        generalized_advantages(transition_batch, memory_of<float>(values).subspan(all.size()),
                               memory_of<float>(reached).subspan(all.size()), settings_.options);
    all.insert(all.end(), own.begin(), own.end());
  }
  const at::Tensor advantages = to_tensor(all, at::kCPU);
  batch_.targets = advantages + values;
  const auto [mean, variance] = moments_of(advantages.unsqueeze(1), sync);
  batch_.advantages =
      (advantages - mean.item<double>()) / (std::sqrt(variance.item<double>()) + 1e-8);
}

LossSums TrainableActorCritic::complete_gradient(int update, GradientSync& /*sync*/,
                                                 const ShouldContinue& should_continue) {
  if (update % minibatches_ == 0) shuffle_minibatches(update / minibatches_);
  if (!should_continue() || transition_batches_.empty()) return {};
  const at::Tensor rows = to_tensor(dealt_[update % minibatches_], at::kCPU);
  const auto part = [&](const at::Tensor& whole) { return whole.index_select(0, rows); };
  return add_control_gradient(
      settings_.network, weights_,
      {part(batch_.inputs), part(batch_.actions), part(batch_.rollout_logprobs),
       part(batch_.old_logprobs), part(batch_.advantages), part(batch_.targets)},
      settings_.objective, settings_.options.value_coef, gradient_);
}

void TrainableActorCritic::shuffle_minibatches(int pass) {
  dealt_.assign(minibatches_, {});
  std::int64_t first = 0;
  for (const TransitionBatch& transition_batch : transition_batches_) {
    const auto seed =
        static_cast<int>(random_bits({settings_.seed, transition_batch.number, pass}) >> 33U);
    const std::vector<std::int32_t> order = random_order(transition_batch.size(), seed, 0);
    for (std::int64_t i = 0; i < transition_batch.size(); ++i)
      dealt_[i % minibatches_].push_back(first + order[i]);
    first += transition_batch.size();
  }
}

// All batches have the same size, so this step's batch has a weight of 1 / step in the observation
// statistics. The statistics change after the updates, so that an on-policy batch's rollout
// log-probs equal the old log-probs that the step starts from.
void TrainableActorCritic::end_step(Step step, GradientSync& sync) {
  const ControlNetwork& network = settings_.network;
  if (!network.normalizes) return;
  const Moments batch = moments_of(observations_, sync);
  const at::Tensor mean = view_of(weights_, network.mean);
  const at::Tensor variance = view_of(weights_, network.variance);
  const double share = 1 / static_cast<double>(step.value);
  const at::Tensor shift = batch.mean - mean;
  variance.copy_(((1 - share) * (variance + (share * shift.square()))) + (share * batch.variance));
  mean.copy_(mean + (share * shift));
}

}  // namespace sluice
