#include "learner/trainer.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "learner/packing.h"
#include "model/flat_zeros.h"
#include "model/model_folder.h"
#include "model/tensors.h"
#include "model/weights.h"

namespace sluice {

Trainer::Trainer(Settings settings)
    : settings_(std::move(settings)),
      layout_(settings_.architecture),
      shard_(shard_of(layout_, settings_.rank, settings_.ranks)),
      options_(compute_options(settings_.model.dtype, settings_.gpu)),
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
  optimizer_.reset();  // Before the new tensors are made, so that a recovery takes no more memory.
  gradient_.reset();
  master_ = working_ = at::Tensor();

  const at::ScalarType type = options_.dtype().toScalarType();
  const Step reference = settings_.gradient.objective.kl_coef > 0 ? Step{} : job.step;
  working_ = read(reference, layout_.whole(), type);
  gradient_ = std::make_unique<PolicyGradient>(settings_.architecture, layout_, working_,
                                               settings_.gradient);
  if (reference != job.step) working_.copy_(read(job.step, layout_.whole(), type));
  master_is_unfilled_ = type != at::kFloat && job.step == Step{} && source_is_bfloat16();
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
  sums_ += gradient_->add(pack_groups(job.groups, settings_.micro_batch_tokens));
  return {};
}

Updated Trainer::run(const UpdateJob& job) {
  Updated result;
  if (settings_.ranks == 1) {
    result = update(job, nullptr);
  } else {
    std::optional<Exchange> exchange;  // Its tensors must outlast a communicator that breaks.
    try {
      ranks_.take_part(job.seat, job.stop, [&](Communicator& team) {
        result = update(job, &exchange.emplace(layout_, settings_.ranks, team, gradient_->sum()));
      });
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

Updated Trainer::update(const UpdateJob& job, Exchange* exchange) {
  if (!job.last_pack.empty()) {
    sums_ +=
        gradient_->add(pack_groups(job.last_pack, settings_.micro_batch_tokens), [&](int layer) {
          if (exchange != nullptr) exchange->reduce_down_to(layer + 1);
        });
  }
  if (exchange != nullptr) exchange->finish_reducing();

  Updated result{.sums = std::exchange(sums_, {})};
  const at::Tensor gradient = part_of(gradient_->sum(), shard_);
  double squares = squared_norm(gradient);
  if (exchange != nullptr) exchange->add_up(result.sums, squares);
  result.grad_norm = std::sqrt(squares) / result.sums.tokens;
  result.lr = settings_.optimizer.rate_at(job.step, settings_.last_step);
  if (std::isfinite(result.grad_norm)) {
    result.checkpoint_wait = checkpointer_.before_update();
    fill_master();
    optimizer_->step(gradient, result.sums.tokens, result.grad_norm, result.lr);
    part_of(working_, shard_).copy_(master_);
    if (exchange != nullptr) exchange->share_weights(working_);
  }
  gradient_->sum().zero_();
  return result;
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

bool Trainer::source_is_bfloat16() const {
  const auto is_so = [](const auto& entry) { return entry.second.type == StoredType::kBfloat16; };
  return settings_.model.init != Init::kRandom &&
         std::ranges::all_of(index_model(settings_.source, layout_), is_so);
}

void Trainer::fill_master() {
  if (std::exchange(master_is_unfilled_, false)) master_.copy_(part_of(working_, shard_));
}

// Part of the weights of a checkpoint, or at step 0 of the starting model.
at::Tensor Trainer::read(Step step, Slice slice, at::ScalarType type) const {
  if (step == Step{} && settings_.model.init == Init::kRandom) {
    return part_of(random_weights(settings_.architecture, layout_, settings_.seed), slice)
        .to(options_.dtype(type), /*non_blocking=*/false, /*copy=*/slice.size() < layout_.size);
  }
  const fs::path& source = settings_.source;
  if (step == Step{} &&
      model_fingerprint(source, index_model(source, layout_)) != settings_.source_fingerprint) {
    throw UserError("model.path: {} has changed since the trial started", source.string());
  }
  at::Tensor values = flat_zeros(slice.size(), options_.dtype(type));
  load_weights(step == Step{} ? source : checkpointer_.folder_of(step) / kTensorFiles[0], layout_,
               slice, values);
  return values;
}

Offer Trainer::publish() {
  return publisher_ ? publisher_->publish(memory_of<char>(working_)) : Offer();
}

}  // namespace sluice
