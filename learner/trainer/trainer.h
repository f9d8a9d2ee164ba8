#pragma once

#include <ATen/core/Tensor.h>

#include <atomic>
#include <memory>
#include <optional>

#include "learner/control/trainable_actor_critic.h"
#include "learner/jobs.h"
#include "learner/options.h"
#include "learner/parallel/gradient_sync.h"
#include "learner/parallel/sharded_params.h"
#include "learner/text/trainable_language_model.h"
#include "learner/trainer/adamw.h"
#include "learner/trainer/checkpointer.h"
#include "runtime/actor/engine_traits.h"
#include "transfer/membership.h"
#include "transfer/publisher.h"

namespace sluice {

// Runs one learner rank's jobs. It loads, updates and saves the model's weights, and owns the
// optimizer of this rank's shard. Rank 0 publishes the weights to the generation servers. With
// LoRA, the weights are the adapters.
class Trainer {
 public:
  static constexpr EngineTraits kTraits{.joins_collectives = true, .counts_compute = true};

  struct Settings {
    TrainableLanguageModel::Settings text{};
    std::optional<TrainableActorCritic::Settings> control{};  // If set, `text` is not used.
    fs::path checkpoints;
    OptimizerOptions optimizer;
    Step last_step;
    Sharding sharding{};
    std::optional<int> gpu{};
    Route route{};
    Duration collective_timeout = std::chrono::hours(1);
    bool offloads = false;
    // Whether a server has the GPU between steps, so that a step must free all that it can.
    bool takes_turns = false;
    bool trains = true;     // If this is false, the only jobs are to load and publish the weights.
    bool publishes = true;  // This is false if nothing samples from the weights.
  };

  explicit Trainer(Settings settings);

  // This must be the first job. A later LoadJob discards all earlier state.
  Loaded run(LoadJob job);
  Accumulated run(const AccumulateJob& job);
  Updated run(const UpdateJob& job);
  SnapshotTaken run(const SnapshotJob& job);
  [[nodiscard]] Written run(const WriteJob& job) const { return checkpointer_.write(job); }
  [[nodiscard]] ProcessGroupCreated run(CreateProcessGroupJob job);
  Sent run(const SendJob& job);
  Gathered run(const GatherJob& job);

  [[nodiscard]] bool waits_in_collective() const { return ranks_.waiting(); }
  [[nodiscard]] std::int64_t compute_progress() const { return pieces_begun_; }

 private:
  using Sink = std::function<void(std::span<const char>)>;

  Loaded load(Step step);
  void load_optimizer(Step step, const WeightReader& read_weights);
  void fill_master();
  Updated update(const UpdateJob& job, Communicator* process_group);
  bool update_once(int index, const TrainableModel::ShouldContinue& should_continue,
                   GradientSync& sync, Updated& result);
  void free_for_the_server();
  [[nodiscard]] std::vector<at::Tensor> own_parts(const at::Tensor& buffer) const;

  // Runs `work` in the ranks' process group. Returns false if a recovery has called it off.
  bool with_other_ranks(const GroupRank& group_rank, const std::stop_token& stop,
                        const std::function<void(Communicator&)>& work);
  // Passes each unit of the weights to `sink`. Sharded ranks must all do this together.
  void for_each_unit(Communicator* process_group, const Sink& sink) const;
  Offer publish(Communicator* process_group);
  Offer publish_loaded(const WeightReader& read);

  Settings settings_;
  at::TensorOptions options_;
  std::unique_ptr<TrainableModel> model_;
  const Layout& layout_ = model_->layout();
  const at::Tensor& weights_ = model_->weights();
  Shard shard_;
  Checkpointer checkpointer_;
  std::unique_ptr<Publisher> publisher_;  // Only rank 0 has a publisher.

  std::unique_ptr<AdamW> optimizer_;
  // If the weights equal the starting model bit for bit, the master weights are filled later, so
  // that generation need not wait for the copy.
  bool master_is_unfilled_ = false;
  std::atomic<std::int64_t> pieces_begun_ = 0;
  std::optional<GradientSync> sync_;  // The sync's tensors must outlive a communicator that fails.
  Membership ranks_;
};

}  // namespace sluice
