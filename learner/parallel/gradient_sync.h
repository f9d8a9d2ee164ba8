#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "learner/parallel/shard.h"
#include "runtime/network/communicator.h"

namespace sluice {

// Runs one step's collectives between the data-parallel ranks. Every rank makes the same calls on
// the communicator, whether or not it has a backward pass. Without a process group there is nothing
// to exchange.
class GradientSync {
 public:
  GradientSync(const Shard& shard, Communicator* process_group, at::Tensor gradient);

  [[nodiscard]] Communicator* process_group() const { return process_group_; }

  // These three methods are ZeRO-1's, and each update calls them in this order: each rank receives
  // the summed gradient of its shard, and sends its shard of the new weights to the others. They do
  // nothing if the weights are split, since sharded_params.h then does this work in every pass.
  //
  // The first starts to sum the gradients of this unit (the embedding, a layer or the head) and of
  // all later units.
  void reduce_down_to(int unit);
  void finish_reducing();
  void all_gather_weights(const at::Tensor& weights);

  // These two may be called at any time between backward passes.
  void all_reduce_sum(std::vector<double>& values);
  void all_reduce_max(std::vector<double>& values);

 private:
  [[nodiscard]] bool is_replicated() const {
    return process_group_ != nullptr && !shard_.sharding().splits_weights;
  }

  const Shard& shard_;
  Communicator* process_group_;
  at::Tensor gradient_;
  at::Tensor totals_;
  int unreduced_units_;
};

}  // namespace sluice
