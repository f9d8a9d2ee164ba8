#pragma once

#include "learner/parallel/sharded_params.h"
#include "model/io/starting_model.h"

namespace sluice {

// The weights of a language model that one learner rank holds, whole or as a shard: those that it
// trains, and those that stay as they started. The latter are the frozen model under LoRA, and
// otherwise the reference model of a KL term.
class RankWeights {
 public:
  RankWeights(const StartingModel& start, bool needs_reference, Sharding sharding,
              const at::TensorOptions& options);

  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] const Shard& shard() const { return shard_; }
  // The weights that stay follow these in memory, so one CUDA IPC handle opens both.
  [[nodiscard]] const at::Tensor& trained() const { return trained_; }

  // Fills the weights that stay, if that has not been done. `is_at_start` says whether the trained
  // weights are still the starting model's.
  void load_fixed(const StartingModel& start, bool is_at_start);

  struct Stores {
    SharedParams policy;
    SharedParams fixed;  // This is null without LoRA or a KL term.
  };
  // If the weights are sharded, the stores gather them through `process_group`, and are valid until
  // the weights change.
  [[nodiscard]] Stores stores(Communicator* process_group) const;

 private:
  bool has_adapters_;
  Layout layout_;
  Shard shard_;
  Layout fixed_layout_;
  Shard fixed_shard_;
  at::Tensor trained_;
  at::Tensor fixed_;
  bool is_fixed_loaded_ = false;
};

}  // namespace sluice
