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

// One rank's tensors: all the weights in the computing type and their gradient, and for its shard
// the master weights and the optimizer. Rank 0 publishes. With LoRA, the weights are the adapters.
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

  Loaded run(LoadJob job);  // The first job. It may come again, and then nothing earlier counts.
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
  bool update_once(int index, const TrainableModel::GoOn& go_on, GradientSync& sync,
                   Updated& result);
  Offer publish();

  Settings settings_;
  at::TensorOptions options_;
  std::unique_ptr<TrainableModel> model_;
  const Layout& layout_ = model_->layout();
  Slice shard_;
  Checkpointer checkpointer_;
  std::unique_ptr<Publisher> publisher_;  // Rank 0's.
  at::Tensor working_;
  at::Tensor master_;  // In float32 it is a view of `working_`.
  // If `working_` is the starting model to the last bit, generation need not wait for a copy.
  bool master_is_unfilled_ = false;
  std::unique_ptr<AdamW> optimizer_;
  std::atomic<std::int64_t> pieces_begun_ = 0;
  std::optional<GradientSync> sync_;  // Its tensors must outlast a communicator that breaks.
  Membership ranks_;
};

}  // namespace sluice
