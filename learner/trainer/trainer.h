#pragma once

#include <ATen/core/Tensor.h>

#include <atomic>
#include <memory>
#include <optional>

#include "learner/control/trainable_actor_critic.h"
#include "learner/jobs.h"
#include "learner/options.h"
#include "learner/parallel/gradient_sync.h"
#include "learner/text/trainable_language_model.h"
#include "learner/trainer/adamw.h"
#include "learner/trainer/checkpointer.h"
#include "runtime/actor/engine_traits.h"
#include "transfer/membership.h"
#include "transfer/publisher.h"

namespace sluice {

// Owns one learner rank's tensors, sharded as in ZeRO-1: all the weights in the compute dtype and
// their gradient, plus the master weights and optimizer state of this rank's shard. Rank 0
// publishes the weights to the generation servers. With LoRA, the weights are the adapters.
class Trainer {
 public:
  static constexpr EngineTraits kTraits{.joins_collectives = true, .counts_compute = true};

  struct Settings {
    TrainableLanguageModel::Settings text{};
    std::optional<TrainableActorCritic::Settings> control{};  // If set, `text` is not used.
    fs::path checkpoints;
    OptimizerOptions optimizer;
    Step last_step;
    int rank = 0;
    int ranks = 1;
    std::optional<int> gpu{};
    Route route{};
    Duration collective_timeout = std::chrono::hours(1);
  };

  explicit Trainer(Settings settings);

  // This must be the first job. A later LoadJob discards all earlier state.
  Loaded run(LoadJob job);
  Accumulated run(const AccumulateJob& job);
  Updated run(const UpdateJob& job);
  SnapshotTaken run(SnapshotJob job);
  [[nodiscard]] Written run(const WriteJob& job) const { return checkpointer_.write(job); }
  [[nodiscard]] ProcessGroupCreated run(CreateProcessGroupJob job) { return publisher_->run(job); }
  Sent run(const SendJob& job) { return publisher_->run(job); }
  [[nodiscard]] bool waits_in_collective() const { return ranks_.waiting(); }
  [[nodiscard]] std::int64_t compute_progress() const { return pieces_begun_; }

 private:
  [[nodiscard]] at::Tensor read(Step step, Slice slice, at::ScalarType type) const;
  void fill_master();
  Updated update(const UpdateJob& job, Communicator* process_group);
  bool update_once(int index, const TrainableModel::ShouldContinue& should_continue,
                   GradientSync& sync, Updated& result);
  Offer publish();

  Settings settings_;
  at::TensorOptions options_;
  std::unique_ptr<TrainableModel> model_;
  const Layout& layout_ = model_->layout();
  Slice shard_;
  Checkpointer checkpointer_;
  std::unique_ptr<Publisher> publisher_;  // Only rank 0 has a publisher.
  at::Tensor working_;
  at::Tensor master_;  // When computing in float32, this is a view of `working_`.
  // If `working_` equals the starting model bit for bit, `master_` is filled later, so that
  // generation need not wait for the copy.
  bool master_is_unfilled_ = false;
  std::unique_ptr<AdamW> optimizer_;
  std::atomic<std::int64_t> pieces_begun_ = 0;
  std::optional<GradientSync> sync_;  // The sync's tensors must outlive a communicator that fails.
  Membership ranks_;
};

}  // namespace sluice
