#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "learner/options.h"
#include "model/spec/layout.h"

namespace sluice {

double squared_norm(const at::Tensor& flat);

// Runs AdamW on one flat float32 tensor of master weights. Only the `decayed` slices, which must be
// in ascending order, have weight decay.
class AdamW {
 public:
  AdamW(at::Tensor master, std::vector<Slice> decayed, const OptimizerOptions& options);

  // The optimizer's state is the two moments and the number of updates applied. To load a
  // checkpoint, fill the moments and call `count_steps`.
  void count_steps(Step trained) { updates_ = trained.value * options_.updates_per_step(); }
  [[nodiscard]] const at::Tensor& first_moment() const { return first_moment_; }
  [[nodiscard]] const at::Tensor& second_moment() const { return second_moment_; }

  // Copies the state and the master weights to the host, for `restore` to return to. Every call
  // reuses the same memory, which for a GPU is pinned, so that the copy is asynchronous and quick.
  void back_up();
  void restore();

  // Applies `gradient / divisor`, and zeroes `gradient`. `norm` is the norm of that quotient over
  // all shards. `working`, if given, receives the new weights in its own dtype.
  void step(const at::Tensor& gradient, double divisor, double norm, double rate,
            const at::Tensor& working = {});

 private:
  at::Tensor master_;
  std::vector<Slice> decayed_;
  OptimizerOptions options_;
  at::Tensor first_moment_;
  at::Tensor second_moment_;
  std::int64_t updates_ = 0;
  at::Tensor backup_;  // [3, size]
  std::int64_t updates_at_backup_ = 0;
};

}  // namespace sluice
