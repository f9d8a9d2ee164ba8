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

// What the learner actor asks of its engine, each with its result.
namespace sluice {

struct LoadJob {
  static constexpr auto kName = "load";
  Step step;  // Of a checkpoint, or 0 for the starting model.
};
struct Loaded {
  Offer weights{};
  std::string process_group{};  // For the ranks to exchange gradients in.
  std::string damage{};         // If so, nothing was loaded.
};

struct AccumulateJob {
  static constexpr auto kName = "learn";
  std::vector<Group> groups;  // For one pack.
};
struct Accumulated {};

struct LossSums {  // Over sampled tokens, or a control task's transitions.
  double tokens = 0;
  double loss = 0;
  double kl = 0;
  double logprob_gap = 0;
  double dropped = 0;
  double clipped = 0;
  double entropy = 0;
  double divisor = 0;  // Of the loss.
  double value_loss = 0;

  [[nodiscard]] std::vector<double> values() const {
    return {tokens, loss, kl, logprob_gap, dropped, clipped, entropy, divisor, value_loss};
  }
  static LossSums of(const std::vector<double>& v) {
    return {v.at(0), v.at(1), v.at(2), v.at(3), v.at(4), v.at(5), v.at(6), v.at(7), v.at(8)};
  }
  LossSums& operator+=(const LossSums& other) {
    std::vector<double> sums = values();
    std::ranges::transform(sums, other.values(), sums.begin(), std::plus());
    return *this = of(sums);
  }
  LossSums& operator/=(double count) {
    std::vector<double> sums = values();
    for (double& sum : sums) sum /= count;
    return *this = of(sums);
  }
};

// Every rank runs it at once.
struct UpdateJob {
  static constexpr auto kName = "update";
  Step step;
  std::vector<Group> last_pack{};
  GroupRank group_rank{};
  std::stop_token stop{};
  std::vector<int> minibatches{};  // Of each group that this rank was given, in that order.
  // A step of several updates may take long, so this ends it as if it were not finite.
  std::stop_token give_up{};
};
struct Updated {
  LossSums sums;         // Over all ranks, and for one pass.
  double grad_norm = 0;  // The mean of its updates'.
  double lr = 0;
  std::optional<Offer> weights{};  // Empty if the step was not finite, and so not applied.
  double checkpoint_wait = 0;      // Seconds by which a checkpoint held it up.
  double copying_seconds = 0;      // To make `weights`.
};

struct SnapshotJob {
  static constexpr auto kName = "snapshot";
};
struct SnapshotTaken {
  std::shared_ptr<Snapshot> snapshot;
};

using LearnerJob = std::variant<LoadJob, AccumulateJob, UpdateJob, SnapshotJob>;

// In the background, beside the jobs above.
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
