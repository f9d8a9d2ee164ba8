#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "learner/parallel/shards.h"
#include "runtime/network/communicator.h"

namespace sluice {

// Runs one step's collectives between the data-parallel ranks, as in ZeRO-1: each rank receives the
// summed gradient of its shard, and broadcasts its shard of the new weights.
//
// In each update, call the methods in the order below. Every rank makes the same calls on the
// communicator, whether or not it has a backward pass. Without a process group, the methods do
// nothing.
class GradientSync {
 public:
  GradientSync(const Layout& layout, int ranks, Communicator* process_group, at::Tensor gradient);

  // Starts to sum the gradients of this unit (the embedding, a layer or the head) and of all later
  // units. Each part is summed on the rank that owns it.
  void reduce_down_to(int unit);
  void finish_reducing();

  // Sums `values` over all ranks. This may also be called at any time between updates.
  void all_reduce_sum(std::vector<double>& values);
  void all_gather_weights(const at::Tensor& weights);  // Broadcasts each rank's shard of `weights`.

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
