#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "learner/parallel/shards.h"
#include "runtime/network/communicator.h"

namespace sluice {

// What passes between the ranks in one step. In each update call these in order; each rank makes
// the same calls on the communicator, whether it has a backward pass or not. Without a team they do
// nothing.
class GradientSync {
 public:
  GradientSync(const Layout& layout, int ranks, Communicator* process_group, at::Tensor gradient);

  // Starts to sum the gradients of this unit and all later ones, each part at its owner.
  void reduce_down_to(int unit);
  void finish_reducing();

  void add_up(std::vector<double>& values);       // This one may come at any time between updates.
  void share_weights(const at::Tensor& weights);  // Each rank's shard of them.

 private:
  const Layout& layout_;
  int ranks_;
  Communicator* process_group_;
  at::Tensor gradient_;
  at::Tensor totals_;
  std::vector<Bucket> buckets_;
  std::size_t reduced_ = 0;
};

}  // namespace sluice
