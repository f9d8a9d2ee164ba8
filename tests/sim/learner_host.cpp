#include <fmt/format.h>

#include "actors/learner/learner.h"
#include "actors/learner/learner_rank.h"
#include "learner/trainer/checkpointer.h"
#include "tests/sim/host.h"

// Runs the real learner ranks in the simulator, with an engine whose weights are ids from the
// oracle instead of tensors.
namespace sluice::sim {
namespace {

using namespace std::chrono_literals;

template <class Actor>
struct LearnerHost final : Host<Actor> {
  using Host<Actor>::Host;
  using Host<Actor>::stage;

  std::vector<Delivery> end_turn() override { return this->start_jobs(*this); }

  Duration time_for(const WriteJob& /*job*/) {
    return stage.rng.up_to(stage.scenario.longest_write / ranks / kShardParts);
  }
  Duration time_for(const SendJob& /*job*/) { return this->time_for_transfer(50ms); }
  Duration time_for(const CreateProcessGroupJob& /*job*/) { return stage.rng.up_to(50ms); }
  Duration time_for(const UpdateJob& /*job*/) {
    const auto shares_the_gpu = [&](int pid) {
      const Process& server = stage.world.with_pid(pid);
      return takes_turns && server.alive && server.launcher == this->launcher;
    };
    require(std::ranges::none_of(stage.caches, shares_the_gpu),
            "the learner's turn begins only once the cache is freed");
    if (takes_turns) ++stage.counters["turns of the learner"];
    return time_for(LoadJob{});
  }
  template <class Job>
  Duration time_for(const Job& /*job*/) {
    if (std::is_same_v<Job, LoadJob>) stage.own_weights[this->pid] = kMixedWeights;
    return stage.rng.up_to(stage.rng.chance(0.1) ? 1s : 100ms);
  }

  Loaded run(LoadJob job) try {
    if (const auto damage = checkpointer.before_load(job.step)) return {.damage = *damage};
    const Frame groups = checkpointer.read_groups(job);
    batch.clear();
    const fs::path file = checkpointer.folder_of(job.step) / kTensorFiles[0];
    const WeightsId loaded = job.step == Step{} ? 0 : std::stoi(stage.disk.read_all(file));
    stage.oracle.check_loaded(loaded, job.step);
    return {publish(loaded), stage.process_groups.found(), "", groups};
  } catch (const Damaged& error) {
    return {.damage = error.what()};
  }
  Accumulated run(const AccumulateJob& job) {
    batch.insert(batch.end(), job.groups.begin(), job.groups.end());
    return {};
  }

  void run(const UpdateJob& job, auto finish) {
    run(AccumulateJob{job.last_pack});
    if (ranks > 1 && batch.empty()) ++stage.counters["ranks with no group"];
    const auto done = [this, job, finish](Collective* collective) {
      if (collective == nullptr && !job.stop.stop_requested()) throw Crash();
      finish(collective != nullptr ? update(job.step, *collective) : Updated());
    };
    Collective alone;
    Collective& collective =
        ranks == 1 ? alone
                   : stage.process_groups.join_collective(*this, job.group_rank,
                                                          fmt::format("step {}", job.step.value),
                                                          {job.stop, deadlines.computation}, done);
    require(collective.weights.value_or(weights) == weights, "all ranks have the same weights");
    collective.weights = weights;
    for (Group& group : std::exchange(batch, {})) collective.groups.push_back(std::move(group));
    if (ranks == 1) done(&alone);
  }

  Updated update(Step step, Collective& collective) {
    const bool orphan = !stage.world.with_pid(this->launcher).alive;
    if (orphan) throw Crash();  // A later launch may have changed the settings.
    if (!collective.update) {
      collective.update.emplace();
      if (!stage.rng.chance(stage.scenario.fault_rates.not_finite)) {
        collective.update = {{.tokens = 1, .divisor = 1}, 1, 1, Offer()};
        collective.updated = stage.oracle.train(weights, collective.groups, step);
      }
    }
    Updated updated = *collective.update;
    stage.own_weights[this->pid] = weights;
    if (!updated.weights) return updated;
    static_cast<void>(checkpointer.before_update());
    updated.weights = publish(collective.updated);
    return updated;
  }

  SnapshotTaken run(const SnapshotJob& job) {
    const auto snapshot = checkpointer.new_snapshot();
    for (int part = 0; part < kShardParts; ++part) {
      snapshot->begin_part();
      for (const char* file : kTensorFiles) snapshot->add(file, Frame(tensor, nullptr));
    }
    snapshot->add(kGroupsFile, job.groups);
    return {snapshot, kShardParts};
  }
  [[nodiscard]] Written run(const WriteJob& job) const { return checkpointer.write(job); }

  ProcessGroupCreated run(CreateProcessGroupJob /*job*/) {
    return {uses_ipc ? std::to_string(this->pid) : stage.process_groups.found()};
  }

  void run(const GatherJob& job, auto finish) {
    const auto done = [this, job, finish](Collective* collective) {
      if (collective == nullptr && !job.stop.stop_requested()) throw Crash();
      ++stage.counters["gathers of sharded weights"];
      finish(Gathered{});
    };
    Collective& collective = stage.process_groups.join_collective(
        *this, job.group_rank, "gather", {job.stop, deadlines.computation}, done);
    require(collective.weights.value_or(weights) == weights, "ranks gather shards of one version");
    collective.weights = weights;
  }

  void run(const SendJob& job, auto finish) {
    if (uses_ipc) return finish(Sent{});
    const auto done = [finish](Collective* collective) {
      finish(Sent{collective ? "" : "it broke"});
    };
    const auto broadcast = [this, job, done](Gathered /*gathered*/) {
      stage.process_groups
          .join_collective(*this, job.group_rank, "broadcast", {job.stop, deadlines.broadcast},
                           done)
          .sender = this->pid;
    };
    job.gather ? run(*job.gather, broadcast) : broadcast({});
  }

  Offer publish(WeightsId next) {
    stage.own_weights[this->pid] = weights = next;
    std::ranges::copy(shard_text(weights, index_of(this->id.name), ranks), tensor.begin());
    stage.publications[this->pid] = {this->pid, weights, ++published};
    return {stage.publications[this->pid]};
  }

  int ranks = stage.scenario.config.learner.ranks();
  bool takes_turns = stage.scenario.config.serving.takes_turns();
  bool uses_ipc = stage.scenario.config.transport == Transport::kCudaIpc;
  Deadlines deadlines = stage.scenario.config.deadlines;
  Checkpointer checkpointer{stage.disk, stage.folder.checkpoints()};
  WeightsId weights = 0;
  std::array<char, kShardBytes> tensor{};  // An update changes this shard in place.
  std::vector<Group> batch;
  int published = 0;
};

}  // namespace

std::unique_ptr<Process> make_learner_host(Stage& stage, const Origin& origin) {
  const auto settings =
      Learner::Settings::of(stage.scenario.config, stage.scenario.waits_for_checkpoint);
  if (origin.sender.name == kLearner) {
    return std::make_unique<LearnerHost<Learner>>(stage, Learner(settings), origin);
  }
  return std::make_unique<LearnerHost<LearnerRank>>(
      stage, LearnerRank(settings.micro_batch_tokens, settings.keeps_order), origin);
}

}  // namespace sluice::sim
