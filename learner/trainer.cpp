#include "learner/trainer.h"

#include <spdlog/spdlog.h>

#include <cmath>
#include <utility>

#include "learner/packing.h"
#include "model/flat_zeros.h"
#include "model/tensors.h"
#include "model/weights.h"

namespace sluice {

Trainer::Trainer(Settings settings)
    : settings_(std::move(settings)),
      layout_(settings_.start.trained_layout()),
      shard_(shard_of(layout_, settings_.rank, settings_.ranks)),
      options_(compute_options(settings_.start.options.dtype, settings_.gpu)),
      checkpointer_(real_disk(), settings_.checkpoints),
      ranks_(settings_.gpu.has_value(), settings_.team_deadline, settings_.route.access) {
  if (settings_.rank > 0) return;
  publisher_ =
      std::make_unique<Publisher>(settings_.route, layout_.size, options_.dtype().itemsize());
}

Loaded Trainer::run(LoadJob job) {
  ranks_.forget_waits();
  if (const auto damage = checkpointer_.before_load(job.step)) return {.damage = *damage};
  sums_ = {};
  held_.clear();
  exchange_.reset();
  optimizer_.reset();  // Before the new tensors are made, so that a recovery takes no more memory.
  gradient_.reset();
  master_ = working_ = at::Tensor();

  const at::ScalarType type = options_.dtype().toScalarType();
  if (!frozen_) frozen_ = settings_.start.frozen(options_);
  const Step reference = settings_.gradient.objective.kl_coef > 0 && !frozen_ ? Step{} : job.step;
  working_ = read(reference, layout_.whole(), type);
  gradient_ = std::make_unique<PolicyGradient>(settings_.start.architecture, layout_, working_,
                                               settings_.gradient, frozen_);
  if (reference != job.step) working_.copy_(read(job.step, layout_.whole(), type));
  master_is_unfilled_ =
      type != at::kFloat && job.step == Step{} && settings_.start.trained_is_bfloat16();
  if (master_is_unfilled_) {
    master_ = flat_zeros(shard_.size(), options_.dtype(at::kFloat));
  } else {
    master_ = type == at::kFloat ? part_of(working_, shard_) : read(job.step, shard_, at::kFloat);
  }

  const Slice matrices = shard_.within({0, layout_.matrix_size});
  optimizer_ = std::make_unique<AdamW>(master_, matrices.size(), settings_.optimizer);
  if (job.step > Step{}) {
    const fs::path folder = checkpointer_.folder_of(job.step);
    const auto [weights, first_moment, second_moment] = kTensorFiles;
    load_weights(folder / first_moment, layout_, shard_, optimizer_->first_moment());
    load_weights(folder / second_moment, layout_, shard_, optimizer_->second_moment());
    optimizer_->count_steps(job.step);
  }
  spdlog::info("master weights and moments take {} bytes",
               master_.nbytes() + optimizer_->first_moment().nbytes() +
                   optimizer_->second_moment().nbytes());
  const bool leads_others = settings_.rank == 0 && settings_.ranks > 1;
  return {publish(), leads_others ? ranks_.found_team() : ""};
}

Accumulated Trainer::run(const AccumulateJob& job) {
  if (settings_.optimizer.updates_per_step() > 1) {
    held_.insert(held_.end(), job.groups.begin(), job.groups.end());
  } else {
    sums_ += gradient_->add(packed(job.groups));
  }
  return {};
}

Updated Trainer::run(const UpdateJob& job) {
  Updated result;
  if (settings_.ranks == 1) {
    result = update(job, nullptr);
  } else {
    try {
      ranks_.take_part(job.seat, job.stop,
                       [&](Communicator& team) { result = update(job, &team); });
    } catch (const TeamBroken& error) {
      // A team may break over a rank's death just before the recovery, which loads everything anew.
      if (is_requested_within(5 * kFresh, job.stop)) return {};
      throw std::runtime_error(fmt::format("the exchange of gradients failed: {}", error.what()));
    }
  }
  if (!std::isfinite(result.grad_norm)) return result;
  const Instant start = std::chrono::steady_clock::now();
  result.weights = publish();
  result.copying_seconds = in_seconds(std::chrono::steady_clock::now() - start);
  return result;
}

Pack Trainer::packed(std::span<const Group> groups) const {
  return pack_groups(groups, settings_.micro_batch_tokens, settings_.gradient.objective);
}

bool Trainer::gives_up(const UpdateJob& job) const {
  return settings_.optimizer.updates_per_step() > 1 && job.give_up.stop_requested();
}

// What this rank has yet to learn from.
std::vector<std::vector<Pack>> Trainer::minibatches_of(const UpdateJob& job) {
  const OptimizerOptions& optimizer = settings_.optimizer;
  std::vector<std::vector<Pack>> minibatches(optimizer.minibatches);
  if (optimizer.updates_per_step() == 1) {
    if (!job.last_pack.empty()) minibatches[0].push_back(packed(job.last_pack));
    return minibatches;
  }
  held_.insert(held_.end(), job.last_pack.begin(), job.last_pack.end());
  INVARIANT(held_.size() == job.minibatches.size());
  std::vector<std::vector<Group>> dealt(optimizer.minibatches);
  for (std::size_t i = 0; i < held_.size(); ++i) dealt.at(job.minibatches[i]).push_back(held_[i]);
  held_.clear();
  for (int index = 0; index < optimizer.minibatches; ++index) {
    const bool is_before_any_update = index == 0 && optimizer.passes == 1;
    for (std::span rest(dealt[index]); !rest.empty() && !gives_up(job); ++packs_done_) {
      const std::size_t count = count_for_a_pack(rest, settings_.micro_batch_tokens);
      Pack& pack = minibatches[index].emplace_back(packed(rest.first(count)));
      if (!is_before_any_update) gradient_->note_proximal(pack);
      rest = rest.subspan(count);
    }
  }
  return minibatches;
}

// If an update is not finite, the step's earlier ones are undone.
Updated Trainer::update(const UpdateJob& job, Communicator* team) {
  const OptimizerOptions& optimizer = settings_.optimizer;
  const std::vector<std::vector<Pack>> minibatches = minibatches_of(job);
  fill_master();
  std::optional<AdamW::Backup> backup;
  if (optimizer.updates_per_step() > 1) backup = optimizer_->back_up();

  Updated result{.sums = {}, .lr = optimizer.rate_at(job.step, settings_.last_step)};
  for (int done = 0; done < optimizer.updates_per_step(); ++done) {
    Exchange& exchange = exchange_.emplace(layout_, settings_.ranks, team, gradient_->sum());
    if (update_once(job, minibatches[done % optimizer.minibatches], exchange, result)) continue;
    if (backup && done > 0) {
      optimizer_->restore(*backup);
      spread_master(exchange);
    }
    break;
  }
  result.sums /= optimizer.passes;
  result.grad_norm /= optimizer.updates_per_step();
  return result;
}

// Adds to `result`, and returns whether the update was finite, and so applied.
bool Trainer::update_once(const UpdateJob& job, std::span<const Pack> packs, Exchange& exchange, Updated& result) {
  LossSums sums = std::exchange(sums_, {});
  const AfterLayer reduce = [&](int layer) { exchange.reduce_down_to(layer + 1); };
  for (const Pack& pack : packs) {
    if (gives_up(job)) break;
    sums += gradient_->add(pack, &pack == &packs.back() ? reduce : AfterLayer());
    ++packs_done_;
  }
  exchange.finish_reducing();
  const at::Tensor gradient = part_of(gradient_->sum(), shard_);
  double squares = gives_up(job) ? NAN : squared_norm(gradient);  // Every rank hears of that.
  exchange.add_up(sums, squares);
  const double norm = std::isfinite(sums.loss) ? std::sqrt(squares) / sums.divisor : NAN;
  result.sums += sums;
  result.grad_norm += norm;
  if (std::isfinite(norm)) {
    result.checkpoint_wait += checkpointer_.before_update();
    optimizer_->step(gradient, sums.divisor, norm, result.lr);
    spread_master(exchange);
  }
  gradient_->sum().zero_();
  return std::isfinite(norm);
}

void Trainer::spread_master(Exchange& exchange) {
  part_of(working_, shard_).copy_(master_);
  exchange.share_weights(working_);
}

// On a GPU this copies the shard to the host. On a CPU the snapshot points into it.
SnapshotTaken Trainer::run(SnapshotJob /*job*/) {
  fill_master();
  const auto snapshot = checkpointer_.new_snapshot();
  const std::array tensors{master_, optimizer_->first_moment(), optimizer_->second_moment()};
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const auto copy = settings_.gpu ? std::make_shared<at::Tensor>(tensors[i].cpu()) : nullptr;
    const Array<float> values(memory_of<float>(copy ? *copy : tensors[i]), copy);
    for (const Frame& piece : to_safetensors(layout_.tensors, values, shard_.begin)) {
      snapshot->add(kTensorFiles[i], piece);
    }
  }
  return {snapshot};
}

void Trainer::fill_master() {
  if (std::exchange(master_is_unfilled_, false)) master_.copy_(part_of(working_, shard_));
}

// Part of the weights of a checkpoint, or at step 0 of the starting model.
at::Tensor Trainer::read(Step step, Slice slice, at::ScalarType type) const {
  if (step == Step{}) return settings_.start.trained(slice, options_.dtype(type));
  at::Tensor values = flat_zeros(slice.size(), options_.dtype(type));
  load_weights(checkpointer_.folder_of(step) / kTensorFiles[0], layout_, slice, values);
  return values;
}

Offer Trainer::publish() {
  return publisher_ ? publisher_->publish(memory_of<char>(working_)) : Offer();
}

}  // namespace sluice
