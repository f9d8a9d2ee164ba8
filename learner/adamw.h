#pragma once

#include <ATen/core/Tensor.h>

#include <array>

#include "learner/options.h"

namespace sluice {

double squared_norm(const at::Tensor& flat);

// AdamW on one flat float32 tensor, whose first `decayed` values have weight decay.
class AdamW {
 public:
  AdamW(at::Tensor master, std::int64_t decayed, const OptimizerOptions& options);

  // The state is the two moments, and the number of updates that were applied.
  void count_steps(Step trained) { updates_ = trained.value * options_.updates_per_step(); }
  [[nodiscard]] const at::Tensor& first_moment() const { return first_moment_; }
  [[nodiscard]] const at::Tensor& second_moment() const { return second_moment_; }

  // The state and the master weights, on the host.
  struct Backup {
    std::array<at::Tensor, 3> tensors;
    std::int64_t updates = 0;
  };
  [[nodiscard]] Backup back_up() const;
  void restore(const Backup& backup);

  // Applies `gradient / divisor`, and zeroes `gradient`. `norm` is that quotient's over all shards.
  // `working`, if given, gets the new weights in its own type.
  void step(const at::Tensor& gradient, double divisor, double norm, double rate,
            const at::Tensor& working = {});

 private:
  at::Tensor master_;
  std::int64_t decayed_;
  OptimizerOptions options_;
  at::Tensor first_moment_;
  at::Tensor second_moment_;
  std::int64_t updates_ = 0;
};

}  // namespace sluice
