#include "learner/trainer/trainer.h"

#include <spdlog/spdlog.h>

#include <cmath>
#include <utility>

#include "model/io/weights.h"
#include "model/tensors/flat_zeros.h"
#include "model/tensors/tensors.h"

namespace sluice {
namespace {

std::unique_ptr<TrainableModel> trainable_model_of(const Trainer::Settings& settings,
                                                   const at::TensorOptions& options) {
  if (settings.control)
    return std::make_unique<TrainableActorCritic>(*settings.control, settings.optimizer);
  return std::make_unique<TrainableLanguageModel>(settings.text, settings.optimizer, options);
}

}  // namespace

Trainer::Trainer(Settings settings)
    : settings_(std::move(settings)),
      options_(compute_options(
          settings_.control ? Precision::kFloat32 : settings_.text.start.options.dtype,
          settings_.gpu)),
      model_(trainable_model_of(settings_, options_)),
      shard_(shard_of(layout_, settings_.rank, settings_.ranks)),
      checkpointer_(real_disk(), settings_.checkpoints),
      ranks_(settings_.gpu.has_value(), settings_.collective_timeout, settings_.route.access) {
  if (settings_.rank > 0) return;
  publisher_ = std::make_unique<Publisher>(settings_.route, settings_.gpu.has_value(), layout_.size,
                                           options_.dtype().itemsize());
}

Loaded Trainer::run(LoadJob job) {
  ranks_.forget_waits();
  if (const auto damage = checkpointer_.before_load(job.step)) return {.damage = *damage};
  sync_.reset();
  optimizer_.reset();  // Free the old tensors first, so that a recovery takes no extra memory.
  master_ = working_ = at::Tensor();

  const at::ScalarType type = options_.dtype().toScalarType();
  working_ = model_->load(job.step, [&](Step step) { return read(step, layout_.whole(), type); });
  master_is_unfilled_ = type != at::kFloat && job.step == Step{} && model_->starts_in_bfloat16();
  if (master_is_unfilled_) {
    master_ = flat_zeros(shard_.size(), options_.dtype(at::kFloat));
  } else {
    master_ = type == at::kFloat ? part_of(working_, shard_) : read(job.step, shard_, at::kFloat);
  }

  std::vector<Slice> matrices;
  matrices.reserve(layout_.units.size());
  for (const ParamUnit& unit : layout_.units)
    matrices.push_back(unit.matrices.within(shard_).from(shard_.begin));
  optimizer_ = std::make_unique<AdamW>(master_, matrices, settings_.optimizer);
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
  return {publish(), leads_others ? ranks_.create_process_group() : ""};
}

Accumulated Trainer::run(const AccumulateJob& job) {
  model_->take(job.groups);
  return {};
}

Updated Trainer::run(const UpdateJob& job) {
  Updated result;
  if (settings_.ranks == 1) {
    result = update(job, nullptr);
  } else {
    try {
      ranks_.run_collective(job.group_rank, job.stop, [&](Communicator& process_group) {
        result = update(job, &process_group);
      });
    } catch (const CollectiveFailed& error) {
      // A rank's death may break the process group just before the recovery, which reloads
      // everything.
      if (is_requested_within(5 * kMaxReportAge, job.stop)) return {};
      throw std::runtime_error(fmt::format("the exchange of gradients failed: {}", error.what()));
    }
  }
  if (!std::isfinite(result.grad_norm)) return result;
  const Instant start = std::chrono::steady_clock::now();
  result.weights = publish();
  result.copying_seconds = in_seconds(std::chrono::steady_clock::now() - start);
  return result;
}

// If an update is not finite, the step's earlier updates are undone.
Updated Trainer::update(const UpdateJob& job, Communicator* process_group) {
  const OptimizerOptions& optimizer = settings_.optimizer;
  const int updates = optimizer.updates_per_step();
  const TrainableModel::ShouldContinue should_continue = [&] {
    ++pieces_begun_;
    return updates == 1 || !job.give_up.stop_requested();
  };
  GradientSync& sync = sync_.emplace(layout_, settings_.ranks, process_group, model_->gradient());
  model_->begin_step(job, sync, should_continue);
  fill_master();
  if (updates > 1) optimizer_->back_up();

  Updated result{.sums = {}, .lr = optimizer.rate_at(job.step, settings_.last_step)};
  int done = 0;
  while (done < updates && update_once(done, should_continue, sync, result)) ++done;
  if (done == updates) {
    model_->end_step(job.step, sync);
  } else if (done > 0) {
    optimizer_->restore();
    part_of(working_, shard_).copy_(master_);
    sync.all_gather_weights(working_);
  }
  result.sums /= optimizer.passes;
  result.grad_norm /= updates;
  return result;
}

// Adds to `result`, and returns whether the update was finite and therefore applied.
bool Trainer::update_once(int index, const TrainableModel::ShouldContinue& should_continue,
                          GradientSync& sync, Updated& result) {
  LossSums sums = model_->complete_gradient(index, sync, should_continue);
  std::vector<double> totals = sums.values();
  sync.finish_reducing();
  const at::Tensor gradient = part_of(model_->gradient(), shard_);
  // The NaN tells every rank that this rank has given up.
  totals.push_back(should_continue() ? squared_norm(gradient) : NAN);
  sync.all_reduce_sum(totals);
  sums.assign(totals);
  const double norm = std::isfinite(sums.loss) ? std::sqrt(totals.back()) / sums.divisor : NAN;
  result.sums += sums;
  result.grad_norm += norm;
  if (!std::isfinite(norm)) {
    model_->gradient().zero_();
    return false;
  }
  result.checkpoint_wait += checkpointer_.before_update();
  const bool is_master = working_.scalar_type() == at::kFloat;
  optimizer_->step(gradient, sums.divisor, norm, result.lr,
                   is_master ? at::Tensor() : part_of(working_, shard_));
  sync.all_gather_weights(working_);
  for (const Slice others : {Slice{0, shard_.begin}, {shard_.end, layout_.size}})
    part_of(model_->gradient(), others).zero_();
  return true;
}

// On a GPU this copies the shard to the host. On a CPU the snapshot points into the shard.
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

// Reads a slice of a checkpoint's weights, or at step 0 a slice of the starting model's weights.
at::Tensor Trainer::read(Step step, Slice slice, at::ScalarType type) const {
  if (step == Step{}) return model_->starting_weights(slice, options_.dtype(type));
  at::Tensor values = flat_zeros(slice.size(), options_.dtype(type));
  load_weights(checkpointer_.folder_of(step) / kTensorFiles[0], layout_, slice, values);
  return values;
}

Offer Trainer::publish() {
  return publisher_ ? publisher_->publish(memory_of<char>(working_)) : Offer();
}

}  // namespace sluice
