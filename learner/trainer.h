#pragma once

#include <ATen/core/Tensor.h>

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "learner/adamw.h"
#include "learner/checkpointer.h"
#include "learner/exchange.h"
#include "learner/jobs.h"
#include "learner/options.h"
#include "learner/policy_gradient.h"
#include "model/starting_model.h"
#include "transfer/membership.h"
#include "transfer/publisher.h"

namespace sluice {

// One rank's tensors: all the weights in the computing type and their gradient, and for its shard
// the master weights and the optimizer. Rank 0 publishes. With LoRA, the weights are the adapters.
class Trainer {
 public:
  struct Settings {
    StartingModel start;  // It is read at step 0, for a KL term, and with LoRA.
    fs::path checkpoints;
    PolicyGradient::Settings gradient;
    OptimizerOptions optimizer;
    Step last_step;
    int micro_batch_tokens = 0;
    int rank = 0;
    int ranks = 1;
    std::optional<int> gpu{};
    Route route{};
    Duration team_deadline = std::chrono::hours(1);
  };

  explicit Trainer(Settings settings);

  Loaded run(LoadJob job);  // The first job. It may come again, and then nothing earlier counts.
  Accumulated run(const AccumulateJob& job);
  Updated run(const UpdateJob& job);
  SnapshotTaken run(SnapshotJob job);
  [[nodiscard]] Written run(const WriteJob& job) const { return checkpointer_.write(job); }
  [[nodiscard]] TeamFounded run(FoundTeamJob job) { return publisher_->run(job); }
  Sent run(const SendJob& job) { return publisher_->run(job); }
  [[nodiscard]] bool waits_for_team() const { return ranks_.waiting(); }
  [[nodiscard]] std::int64_t compute_progress() const { return packs_done_; }

 private:
  [[nodiscard]] at::Tensor read(Step step, Slice slice, at::ScalarType type) const;
  void fill_master();
  [[nodiscard]] Pack packed(std::span<const Group> groups) const;
  [[nodiscard]] bool gives_up(const UpdateJob& job) const;
  std::vector<std::vector<Pack>> minibatches_of(const UpdateJob& job);
  Updated update(const UpdateJob& job, Communicator* team);
  bool update_once(const UpdateJob& job, std::span<const Pack> packs, Exchange& exchange, Updated& result);
  void spread_master(Exchange& exchange);
  Offer publish();

  Settings settings_;
  Layout layout_;
  Slice shard_;
  at::TensorOptions options_;
  Checkpointer checkpointer_;
  std::unique_ptr<Publisher> publisher_;  // Rank 0's.
  std::optional<Weights> frozen_;
  at::Tensor working_;
  at::Tensor master_;  // In float32 it is a view of `working_`.
  // If `working_` is the starting model to the last bit, generation need not wait for a copy.
  bool master_is_unfilled_ = false;
  std::unique_ptr<PolicyGradient> gradient_;
  std::unique_ptr<AdamW> optimizer_;
  LossSums sums_;            // Of the gradient so far.
  std::vector<Group> held_;  // A step of several updates starts once it has all of its groups.
  std::atomic<std::int64_t> packs_done_ = 0;
  std::optional<Exchange> exchange_;  // Its tensors must outlast a communicator that breaks.
  Membership ranks_;
};

}  // namespace sluice
