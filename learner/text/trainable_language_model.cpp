#include "learner/text/trainable_language_model.h"

#include <algorithm>

#include "model/tensors/flat_zeros.h"
#include "runtime/base/errors.h"

namespace sluice {
namespace {

// Sharded ranks gather each layer together, so all of them must run the same series of passes. This
// pads each rank's packs to the most that any rank has, and each pack likewise. The largest go
// first, so that the ranks have passes of similar length at the same time.
void pad_to_one_shape(std::vector<Pack>& packs, GradientSync& sync) {
  const auto tokens = [](const MicroBatch& micro) { return micro.batch.size(); };
  std::ranges::stable_sort(packs, std::greater(), [&](const Pack& pack) {
    return std::pair(pack.rest.size(), tokens(pack.first));
  });
  std::vector<double> count{static_cast<double>(packs.size())};
  sync.all_reduce_max(count);
  packs.resize(static_cast<std::size_t>(count[0]),
               {.first = padding(), .rest = {}, .lengths = {1}});

  std::vector<double> shapes;
  for (const Pack& pack : packs)
    shapes.insert(shapes.end(),
                  {static_cast<double>(pack.rest.size()), pack.splits_samples ? 1.0 : 0});
  sync.all_reduce_max(shapes);
  for (std::size_t i = 0; i < packs.size(); ++i) {
    std::ranges::stable_sort(packs[i].rest, std::greater(), tokens);
    packs[i].rest.resize(static_cast<std::size_t>(shapes[2 * i]), padding());
    packs[i].splits_samples = shapes[(2 * i) + 1] > 0;
  }
}

}  // namespace

TrainableLanguageModel::TrainableLanguageModel(Settings settings, const OptimizerOptions& optimizer,
                                               Sharding sharding, const at::TensorOptions& options)
    : settings_(std::move(settings)),
      optimizer_(optimizer),
      options_(options),
      weights_(settings_.start, settings_.gradient.objective.kl_coef > 0, sharding, options) {
  settings_.waits_for_whole_batches |= optimizer.updates_per_step() > 1 || is_sharded();
}

void TrainableLanguageModel::after_load(Step step, const std::function<void()>& meanwhile) {
  const StartingModel& start = settings_.start;
  const Sharding& sharding = weights_.shard().sharding();
  weights_.load_fixed(start, step == Step{});
  if (!start.adapters.empty() && settings_.gradient.objective.kl_coef > 0 && !starting_adapters_)
    starting_adapters_.emplace(layout(), start.trained(), sharding, /*offloads=*/false, options_);
  if (!settings_.teacher || teacher_) return;
  const auto read = [&, reader = settings_.teacher->stored()](Slice slice,
                                                              const at::Tensor& values) {
    meanwhile();
    reader(slice, values);
  };
  teacher_.emplace(Layout(settings_.teacher->spec), read, sharding, settings_.offloads_teacher,
                   options_);
}

const at::Tensor& TrainableLanguageModel::gradient() {
  if (!gradient_.defined())
    gradient_ = flat_zeros(weights_.shard().buffer_size(), options_.dtype(at::kFloat));
  return gradient_;
}

void TrainableLanguageModel::reset() {
  sums_ = {};
  held_.clear();
  policy_gradient_.reset();
  sharded_gradient_.reset();
  gradient_ = at::Tensor();
}

PolicyGradient& TrainableLanguageModel::policy_gradient(Communicator* process_group) {
  if (policy_gradient_) return *policy_gradient_;
  SharedParams sums;
  if (is_sharded()) {
    sums = sharded_gradient_ = std::make_shared<ShardedGradient>(
        ShardedBuffer{layout(), weights_.shard(), gradient(), *process_group});
  } else {
    sums = std::make_shared<ReplicatedParams>(layout(), gradient());
  }
  const auto [policy, fixed] = weights_.stores(process_group);
  PolicyGradient::Stores stores{policy, fixed, sums};
  if (starting_adapters_)
    stores.reference = on_top_of(fixed, starting_adapters_->store(process_group));
  if (settings_.teacher && teacher_)
    stores.teacher = {settings_.teacher->spec, teacher_->store(process_group)};
  policy_gradient_ =
      std::make_unique<PolicyGradient>(settings_.start.spec, stores, settings_.gradient, options_);
  return *policy_gradient_;
}

void TrainableLanguageModel::take(std::span<const Group> groups) {
  if (settings_.waits_for_whole_batches) {
    held_.insert(held_.end(), groups.begin(), groups.end());
    return;
  }
  const Pack pack = packed(groups);
  sums_ += pack.first.is_padding ? LossSums{.divisor = pack.divisor}
                                 : policy_gradient(nullptr).add(pack);
}

void TrainableLanguageModel::begin_step(const UpdateJob& job, GradientSync& sync,
                                        const ShouldContinue& should_continue) {
  minibatches_.assign(optimizer_.minibatches, {});
  if (!settings_.waits_for_whole_batches) {
    if (!job.last_pack.empty()) minibatches_[0].push_back(packed(job.last_pack));
    return;
  }
  take(job.last_pack);
  INVARIANT(held_.size() == job.minibatches.size());
  std::vector<std::vector<Group>> dealt(optimizer_.minibatches);
  for (std::size_t i = 0; i < held_.size(); ++i) dealt.at(job.minibatches[i]).push_back(held_[i]);
  held_.clear();
  for (int index = 0; index < optimizer_.minibatches; ++index) {
    std::vector<Pack>& packs = minibatches_[index];
    for (std::span rest(dealt[index]); !rest.empty();) {
      const std::size_t count = count_for_a_pack(rest, settings_.micro_batch_tokens);
      packs.push_back(packed(rest.first(count)));
      rest = rest.subspan(count);
    }
    if (is_sharded()) pad_to_one_shape(packs, sync);
    const bool is_before_any_update = index == 0 && optimizer_.passes == 1;
    for (Pack& pack : packs) {
      if (is_before_any_update || !settings_.gradient.objective.needs_rewards() ||
          !should_continue())
        break;
      policy_gradient(sync.process_group()).note_old_logprobs(pack);
    }
  }
}

// With replicated weights, the last pack's last backward pass overlaps with the gradient sync.
LossSums TrainableLanguageModel::complete_gradient(int update, GradientSync& sync,
                                                   const ShouldContinue& should_continue) {
  PolicyGradient& gradient = policy_gradient(sync.process_group());
  LossSums sums = gradient.zero_sums();
  sums += std::exchange(sums_, {});
  const std::vector<Pack>& packs = minibatches_[update % optimizer_.minibatches];
  for (const Pack& pack : packs) {
    if (!should_continue()) break;
    if (pack.first.is_padding && !is_sharded()) {
      sums.divisor += pack.divisor;
      continue;
    }
    sums += gradient.add(pack, [&](int unit, bool is_last_pass) {
      if (is_sharded()) sharded_gradient_->reduce_scatter(unit);
      if (is_last_pass && &pack == &packs.back()) sync.reduce_down_to(unit);
    });
  }
  if (is_sharded()) {
    policy_gradient_.reset();
    sharded_gradient_.reset();
  }
  return sums;
}

Pack TrainableLanguageModel::packed(std::span<const Group> groups) const {
  return pack_groups(groups, settings_.micro_batch_tokens, settings_.gradient.objective);
}

}  // namespace sluice
