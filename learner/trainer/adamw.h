#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <vector>

#include "kernels/adamw.h"
#include "learner/options.h"
#include "model/spec/layout.h"

namespace sluice {

double squared_norm(const std::vector<at::Tensor>& flats);

// Runs AdamW on one rank's shard, which is a list of flat parts. It keeps float32 master weights,
// and rounds them into the weights that the model computes with.
class AdamW {
 public:
  struct Part {
    at::Tensor weights;    // These are updated in place.
    std::int64_t decayed;  // This many of the first weights have weight decay.
  };
  // A part's master weights and two moments, in the order of a checkpoint's files.
  using State = std::array<at::Tensor, 3>;

  // With `offload`, the state of weights on a GPU lies in pinned host memory, and each update
  // streams it through the GPU. Otherwise float32 weights serve as their own master weights.
  AdamW(std::vector<Part> parts, const OptimizerOptions& options, bool offload = false);

  // The state starts as zeros. Fill it and call `count_steps` to load a checkpoint, or call
  // `copy_weights_to_master` to start from the weights.
  [[nodiscard]] const std::vector<State>& state() const { return state_; }
  void count_steps(Step trained) { updates_ = trained.value * options_.updates_per_step(); }
  void copy_weights_to_master();

  // Copies the state to the host, for `restore` to return to, with the weights. Every call reuses
  // the same memory, which for a GPU is pinned, so that the copy is asynchronous and quick.
  void back_up();
  void restore();

  // Applies `gradients / divisor`, and zeroes `gradients`, which has a tensor for each part. `norm`
  // is the norm of that quotient over all shards.
  void step(const std::vector<at::Tensor>& gradients, double divisor, double norm, double rate);

 private:
  // Cuts a flat tensor into the state of each part, which has `count` tensors there.
  [[nodiscard]] std::vector<State> cut(const at::Tensor& flat, int count) const;
  void update(std::size_t part, Slice slice, const at::Tensor& gradient,
              kernels::AdamWUpdate kernel) const;

  std::vector<Part> parts_;
  OptimizerOptions options_;
  std::int64_t size_ = 0;
  bool is_offloaded_;
  bool has_separate_master_;
  std::vector<State> state_;
  std::int64_t updates_ = 0;
  std::vector<State> backup_;
  std::int64_t updates_at_backup_ = 0;
};

}  // namespace sluice
