#pragma once

#include "actors/plan/pass_memory.h"
#include "actors/plan/workload.h"
#include "learner/parallel/shard.h"

namespace sluice {

// Estimates the bytes of one learner rank's tensors. The peak occurs when prompts and samples are
// as long as the settings allow. A setting that is still `auto` counts as off. The config and the
// workload must outlive this object.
class LearnerMemory {
 public:
  LearnerMemory(const Config& config, const Workload& workload, bool on_gpu);

  // These four are on the device that the rank computes on.
  [[nodiscard]] double weights() const;  // This includes any frozen, reference or teacher model.
  [[nodiscard]] double gradient() const;
  [[nodiscard]] double optimizer() const { return is_offloaded_ ? 0 : optimizer_anywhere(); }
  [[nodiscard]] double step() const;  // Returns the activations, and all else that a step frees.
  [[nodiscard]] double state() const { return weights() + gradient() + optimizer(); }

  // These five are on the host.
  [[nodiscard]] double offloaded_optimizer() const {
    return is_offloaded_ ? optimizer_anywhere() : 0;
  }
  [[nodiscard]] double offloaded_teacher() const { return is_offloaded_ ? teacher_anywhere() : 0; }
  [[nodiscard]] double offloaded_inputs() const;
  [[nodiscard]] double backup() const;  // A step of several updates may have to be undone.
  // Returns what the rank copies if an update comes while a checkpoint is being written, or 0 if
  // the update is to wait instead.
  [[nodiscard]] double checkpoint_copy() const;

 private:
  [[nodiscard]] double optimizer_anywhere() const;
  [[nodiscard]] double teacher_anywhere() const;
  [[nodiscard]] double kept_by_teacher(const BatchShape& batch, bool is_prefix) const;
  // Returns the peaks of the teacher's temporary memory in its layers and in its head.
  [[nodiscard]] std::pair<double, double> workspace_of_teacher(const BatchShape& batch) const;
  [[nodiscard]] double activations_of_examples() const;
  [[nodiscard]] double layer_slots() const;
  [[nodiscard]] double activations() const;
  // Returns the peak of a group that is over the budget, whose `rest` runs after its `first`.
  [[nodiscard]] double activations_of(const BatchShape& first, const BatchShape& rest) const;
  [[nodiscard]] double longest_pass_of_a_tree() const;
  [[nodiscard]] double activations_of_a_tree() const;
  [[nodiscard]] double kept_by_pass(const BatchShape& batch, bool is_prefix) const;
  [[nodiscard]] double workspace_bytes(const BatchShape& batch) const;

  const Config& config_;
  const Workload& workload_;
  PassMemory pass_;
  const std::vector<ParamUnit>& trained_;
  const std::vector<ParamUnit>& whole_;
  Shard shard_;
  bool has_fixed_;  // Whether the rank also holds the starting model.
  bool is_offloaded_;
  bool offloads_inputs_;
  bool recomputes_;
};

}  // namespace sluice
