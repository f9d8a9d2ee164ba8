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
  void count_steps(Step trained) { steps_.fill_(trained.value * options_.updates_per_step()); }
  [[nodiscard]] const at::Tensor& first_moment() const { return first_moment_; }
  [[nodiscard]] const at::Tensor& second_moment() const { return second_moment_; }

  // The state and the master weights, on the host.
  using Backup = std::array<at::Tensor, 4>;
  [[nodiscard]] Backup back_up() const;
  void restore(const Backup& backup);

  // Applies `gradient / divisor`, which it overwrites. `norm` is that quotient's over all shards.
  void step(const at::Tensor& gradient, double divisor, double norm, double rate);

 private:
  void update(std::int64_t begin, std::int64_t end, const at::Tensor& gradient, double rate,
              double weight_decay);

  at::Tensor master_;
  std::int64_t decayed_;
  OptimizerOptions options_;
  at::Tensor first_moment_;
  at::Tensor second_moment_;
  at::Tensor steps_;
};

}  // namespace sluice
