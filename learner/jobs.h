#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "rollout/trajectory.h"
#include "runtime/wire/packet.h"
#include "transfer/jobs.h"
#include "trial/snapshot.h"

// The jobs that the learner actor gives to its engine, which holds the tensors, each followed by
// its result. A group is the samples of one prompt, and a pack is the groups that go through the
// model together.
namespace sluice {

struct LoadJob {
  static constexpr auto kName = "load";
  Step step;                 // The checkpoint's step, or 0 for the starting model.
  bool with_groups = false;  // Whether to read the groups that the checkpoint stores.
};
struct Loaded {
  Offer weights{};
  std::string process_group{};  // The id of the process group in which the ranks sync gradients.
  std::string damage{};  // What is wrong with the checkpoint. If this is set, nothing was loaded.
  Frame groups{};        // The content of kGroupsFile.
};

struct AccumulateJob {
  static constexpr auto kName = "learn";
  std::vector<Group> groups;  // The groups of one pack.
};
struct Accumulated {};

struct LossSums {  // Sums over the sampled tokens, or over a control task's transitions.
  double tokens = 0;
  double loss = 0;
  double kl = 0;
  double logprob_gap = 0;
  double dropped = 0;
  double clipped = 0;
  double entropy = 0;
  double teacher_kl = 0;
  double divisor = 0;  // The denominator of the loss.
  double value_loss = 0;
  // In a mixture of experts, the replayed choices of an expert that the learner's router would not
  // have made, and for each layer the tokens that each expert took.
  double overruled = 0;
  std::vector<std::vector<double>> expert_load{};

  // In values(), this many sums come before `divisor`, and this many before `overruled`.
  static constexpr std::int64_t kBeforeDivisor = 8;
  static constexpr std::int64_t kBeforeOverruled = 10;
  [[nodiscard]] std::vector<double> values() const {
    std::vector<double> all{tokens,  loss,       kl,      logprob_gap, dropped,  clipped,
                            entropy, teacher_kl, divisor, value_loss,  overruled};
    for (const auto& layer : expert_load) all.insert(all.end(), layer.begin(), layer.end());
    return all;
  }
  // Sets every sum from a list that starts like that of values().
  LossSums& assign(const std::vector<double>& values) {
    std::size_t next = 0;
    for (double* sum : {&tokens, &loss, &kl, &logprob_gap, &dropped, &clipped, &entropy,
                        &teacher_kl, &divisor, &value_loss, &overruled})
      *sum = values.at(next++);
    for (auto& layer : expert_load) {
      for (double& sum : layer) sum = values.at(next++);
    }
    return *this;
  }
  // Either side may lack `expert_load`.
  LossSums& operator+=(LossSums other) {
    if (expert_load.empty()) std::swap(*this, other);
    std::vector<double> sums = values();
    std::ranges::transform(other.values(), sums, sums.begin(), std::plus());
    return assign(sums);
  }
  LossSums& operator/=(double count) {
    std::vector<double> sums = values();
    for (double& sum : sums) sum /= count;
    return assign(sums);
  }
};

// Finishes a step and applies its optimizer updates. All ranks must run this job together.
struct UpdateJob {
  static constexpr auto kName = "update";
  Step step;
  std::vector<Group> last_pack{};
  GroupRank group_rank{};
  std::stop_token stop{};
  // The minibatch of each group that this rank was given, in order of arrival.
  std::vector<int> minibatches{};
  // If the whole step runs in this job it may take long, so this token abandons the step as if its
  // gradient were not finite.
  std::stop_token give_up{};
};
struct Updated {
  LossSums sums;         // The sums over all ranks, averaged over the passes.
  double grad_norm = 0;  // The mean gradient norm of the step's updates.
  double lr = 0;
  std::optional<Offer> weights{};  // Empty if the step was not finite, and so not applied.
  double checkpoint_wait = 0;      // The seconds by which a checkpoint delayed the step.
  double copying_seconds = 0;      // The time spent copying `weights` for publishing.
};

struct SnapshotJob {
  static constexpr auto kName = "snapshot";
  Frame groups{};  // If this is not empty, it becomes the checkpoint's kGroupsFile.
};
struct SnapshotTaken {
  std::shared_ptr<Snapshot> snapshot;
  int parts =
      1;  // The number of WriteJobs that the snapshot takes, which is the same on all ranks.
};

using LearnerJob = std::variant<LoadJob, AccumulateJob, UpdateJob, SnapshotJob>;
// Rank 0 gathers within its SendJob.
using RankJob = std::variant<LoadJob, AccumulateJob, UpdateJob, SnapshotJob, GatherJob>;

// This job writes a snapshot's next part. It runs in the background, concurrently with the jobs
// above.
struct WriteJob {
  static constexpr auto kName = "write checkpoint";
  std::shared_ptr<Snapshot> snapshot;
  Recovery recovery;
  RunningChecksums so_far{};
};
struct Written {
  RunningChecksums so_far;
  std::string error{};
};

}  // namespace sluice
