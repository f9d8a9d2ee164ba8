#include "learner/trainer/trainer.h"

#include <ATen/ops/zeros.h>
#include <spdlog/spdlog.h>

#include <cmath>

#include "model/io/weights.h"
#include "model/tensors/gpu_memory.h"
#include "model/tensors/tensors.h"

namespace sluice {
namespace {

std::unique_ptr<TrainableModel> trainable_model_of(const Trainer::Settings& settings,
                                                   const at::TensorOptions& options) {
  if (settings.control)
    return std::make_unique<TrainableActorCritic>(*settings.control, settings.optimizer);
  return std::make_unique<TrainableLanguageModel>(settings.text, settings.optimizer,
                                                  settings.sharding, options);
}

}  // namespace

Trainer::Trainer(Settings settings)
    : settings_(std::move(settings)),
      options_(compute_options(
          settings_.control ? Precision::kFloat32 : settings_.text.start.options.dtype,
          settings_.gpu)),
      model_(trainable_model_of(settings_, options_)),
      shard_(layout_.units, settings_.sharding),
      checkpointer_(real_disk(), settings_.checkpoints),
      ranks_(settings_.gpu.has_value(), settings_.collective_timeout, settings_.route.access) {
  if (settings_.sharding.rank > 0 || !settings_.publishes) return;
  publisher_ = std::make_unique<Publisher>(settings_.route, settings_.gpu.has_value(), layout_.size,
                                           options_.dtype().itemsize());
}

std::vector<at::Tensor> Trainer::own_parts(const at::Tensor& buffer) const {
  std::vector<at::Tensor> parts;
  for (const Shard::Part& part : shard_.parts()) parts.push_back(part_of(buffer, part.in_buffer));
  return parts;
}

bool Trainer::with_other_ranks(const GroupRank& group_rank, const std::stop_token& stop,
                               const std::function<void(Communicator&)>& work) try {
  ranks_.run_collective(group_rank, stop, work);
  return true;
} catch (const CollectiveFailed& error) {
  // A rank's death may break the process group just before the recovery, which reloads everything.
  if (is_requested_within(5 * kMaxReportAge, stop)) return false;
  throw std::runtime_error(
      fmt::format("the exchange between the learners failed: {}", error.what()));
}

// ---- Loading and saving

Loaded Trainer::run(LoadJob job) {
  ranks_.forget_waits();
  const auto damage_for = [&](int rank, int ranks) {
    return checkpointer_.before_load(job.step, [this] { ++pieces_begun_; }, rank, ranks);
  };
  if (const auto damage = damage_for(settings_.sharding.rank, settings_.sharding.ranks))
    return {.damage = *damage};
  try {
    Frame groups = checkpointer_.read_groups(job);
    Loaded loaded = load(job.step);
    loaded.groups = std::move(groups);
    return loaded;
  } catch (const Damaged& error) {
    return {.damage = error.what()};
  } catch (const std::exception&) {
    // The cause may be damage to a file that another rank checks.
    if (const auto damage = damage_for(0, 1)) return {.damage = *damage};
    throw;
  }
}

Loaded Trainer::load(Step step) {
  sync_.reset();
  optimizer_.reset();  // Free the old tensors first, so that a recovery takes no extra memory.
  model_->reset();

  const WeightReader reader =
      step == Step{} ? model_->starting_weights()
                     : reader_of(checkpointer_.folder_of(step) / kTensorFiles[0], layout_);
  const WeightReader read = [&](Slice slice, const at::Tensor& values) {
    ++pieces_begun_;
    reader(slice, values);
  };
  for (const auto& [slice, place] : shard_.held()) read(slice, part_of(weights_, place));
  model_->after_load(step, [this] { ++pieces_begun_; });
  if (settings_.trains) load_optimizer(step, read);
  free_for_the_server();
  const bool leads_others = settings_.sharding.rank == 0 && settings_.sharding.ranks > 1;
  return {publish_loaded(read), leads_others ? ranks_.create_process_group() : ""};
}

void Trainer::load_optimizer(Step step, const WeightReader& read_weights) {
  std::vector<AdamW::Part> parts;
  for (const Shard::Part& part : shard_.parts())
    parts.push_back({part_of(weights_, part.in_buffer), part.decayed});
  optimizer_ = std::make_unique<AdamW>(parts, settings_.optimizer, settings_.offloads);
  optimizer_->count_steps(step);
  spdlog::info("master weights and moments take {} bytes", 3 * sizeof(float) * shard_.size());

  const auto load = [&](std::size_t file, const WeightReader& read) {
    for (std::size_t unit = 0; unit < parts.size(); ++unit) {
      ++pieces_begun_;
      read(shard_.parts()[unit].own, optimizer_->state()[unit][file]);
    }
  };
  master_is_unfilled_ =
      weights_.scalar_type() == at::kFloat || (step == Step{} && model_->starts_in_bfloat16());
  if (!master_is_unfilled_) load(0, read_weights);
  for (std::size_t file = 1; file < kTensorFiles.size() && step > Step{}; ++file)
    load(file, reader_of(checkpointer_.folder_of(step) / kTensorFiles[file], layout_));
}

void Trainer::fill_master() {
  if (std::exchange(master_is_unfilled_, false)) optimizer_->copy_weights_to_master();
}

// The snapshot points into the optimizer's state, wherever that lies. A copy from a GPU waits for
// the work that is queued there, so its pieces are large.
SnapshotTaken Trainer::run(const SnapshotJob& job) {
  fill_master();
  const Snapshot::Reader from_gpu{
      [](std::span<const char> from, char* to) { gpu::backend().copy(from, to); }, 64 << 20};
  const bool is_on_host = optimizer_->state()[0][1].is_cpu();
  const auto snapshot =
      checkpointer_.new_snapshot(is_on_host ? std::nullopt : std::optional(from_gpu));
  for (std::size_t unit = 0; unit < shard_.parts().size(); ++unit) {
    snapshot->begin_part();
    for (std::size_t file = 0; file < kTensorFiles.size(); ++file) {
      const Array<float> values(memory_of<float>(optimizer_->state()[unit][file]), nullptr);
      for (const Frame& piece :
           to_safetensors(layout_.tensors, values, shard_.parts()[unit].own.begin))
        snapshot->add(kTensorFiles[file], piece);
    }
  }
  snapshot->add(kGroupsFile, job.groups);
  return {snapshot, static_cast<int>(shard_.parts().size())};
}

// ---- Learning

Accumulated Trainer::run(const AccumulateJob& job) {
  model_->take(job.groups);
  return {};
}

Updated Trainer::run(const UpdateJob& job) {
  Updated result;
  const auto update_and_publish = [&](Communicator* process_group) {
    result = update(job, process_group);
    free_for_the_server();
    if (!std::isfinite(result.grad_norm)) return;
    const Instant start = std::chrono::steady_clock::now();
    result.weights = publish(process_group);
    result.copying_seconds = in_seconds(std::chrono::steady_clock::now() - start);
  };
  if (settings_.sharding.ranks == 1) {
    update_and_publish(nullptr);
  } else if (!with_other_ranks(job.group_rank, job.stop,
                               [&](Communicator& group) { update_and_publish(&group); })) {
    return {};
  }
  return result;
}

// If an update is not finite, the step's earlier updates are undone.
Updated Trainer::update(const UpdateJob& job, Communicator* process_group) {
  const OptimizerOptions& optimizer = settings_.optimizer;
  const int updates = optimizer.updates_per_step();
  const bool is_sharded = settings_.sharding.splits_weights;
  GradientSync& sync = sync_.emplace(shard_, process_group, model_->gradient());
  const TrainableModel::ShouldContinue should_continue = [&] {
    ++pieces_begun_;
    // A stopping trial gives up a step only if all of its passes are in this job. In the other
    // modes most have run already, so the step is finished and saved.
    const bool is_long = updates > 1 || is_sharded || settings_.takes_turns;
    std::vector<double> gives_up{is_long && job.give_up.stop_requested() ? 1.0 : 0.0};
    if (is_sharded) sync.all_reduce_sum(gives_up);  // Sharded ranks can only stop together.
    return gives_up[0] == 0;
  };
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
    sync.all_gather_weights(weights_);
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
  const std::vector<at::Tensor> gradients = own_parts(model_->gradient());
  // The NaN tells every rank that this rank has given up.
  totals.push_back(should_continue() ? squared_norm(gradients) : NAN);
  sync.all_reduce_sum(totals);
  sums.assign(totals);
  const double norm = std::isfinite(sums.loss) ? std::sqrt(totals.back()) / sums.divisor : NAN;
  result.sums += sums;
  result.grad_norm += norm;
  if (std::isfinite(norm)) {
    result.checkpoint_wait += checkpointer_.before_update();
    optimizer_->step(gradients, sums.divisor, norm, result.lr);
    sync.all_gather_weights(weights_);
  }
  // The optimizer zeroes only this rank's shard.
  if (!std::isfinite(norm) || shard_.size() < shard_.buffer_size()) model_->gradient().zero_();
  return std::isfinite(norm);
}

// Another process cannot queue its work behind this one's, so before a server reads the weights by
// CUDA IPC, this waits until they are written.
void Trainer::free_for_the_server() {
  if (settings_.route.transport == Transport::kCudaIpc) static_cast<void>(weights_[0].cpu());
  if (!settings_.takes_turns) return;
  sync_.reset();
  model_->reset();
  release_cached_memory(options_.device());
}

// ---- Publishing

void Trainer::for_each_unit(Communicator* process_group, const Sink& sink) const {
  for (int unit = 0; unit < std::ssize(layout_.units); ++unit) {
    sink(memory_of<char>(settings_.sharding.splits_weights
                             ? ShardedBuffer{layout_, shard_, weights_, *process_group}.gather(unit)
                             : part_of(weights_, layout_.units[unit].slice)));
  }
}

// A broadcast sends the weights later, from where they lie.
Offer Trainer::publish(Communicator* process_group) {
  if (!settings_.publishes || is_broadcast(settings_.route.transport)) return {};
  if (!settings_.sharding.splits_weights) {
    if (!publisher_) return {};
    return publisher_->publish([&](const Sink& sink) { sink(memory_of<char>(weights_)); });
  }
  if (publisher_)
    return publisher_->publish([&](const Sink& sink) { for_each_unit(process_group, sink); });
  for_each_unit(process_group, [](std::span<const char> /*unit*/) {});
  return {};
}

// The ranks have no process group yet, so a sharded rank 0 reads what the others hold.
Offer Trainer::publish_loaded(const WeightReader& read) {
  if (!publisher_ || is_broadcast(settings_.route.transport)) return {};
  if (!settings_.sharding.splits_weights) return publish(nullptr);
  return publisher_->publish([&](const Sink& sink) {
    for (const ParamUnit& unit : layout_.units) {
      const at::Tensor values = at::zeros({unit.slice.size()}, options_);
      read(unit.slice, values);
      sink(memory_of<char>(values));
    }
  });
}

ProcessGroupCreated Trainer::run(CreateProcessGroupJob /*job*/) {
  return publisher_->create_process_group(memory_of<char>(weights_).data());
}

Sent Trainer::run(const SendJob& job) {
  Sent sent{"a recovery called it off"};
  const auto send = [&](Communicator* learners) {
    sent = publisher_->send(job, [&](const Sink& sink) { for_each_unit(learners, sink); });
  };
  if (job.gather) {
    with_other_ranks(job.gather->group_rank, job.gather->stop,
                     [&](Communicator& learners) { send(&learners); });
  } else {
    send(nullptr);
  }
  return sent;
}

Gathered Trainer::run(const GatherJob& job) {
  with_other_ranks(job.group_rank, job.stop, [&](Communicator& learners) {
    for_each_unit(&learners, [](std::span<const char> /*unit*/) {});
  });
  return {};
}

}  // namespace sluice
