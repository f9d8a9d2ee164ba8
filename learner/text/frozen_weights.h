#pragma once

#include "learner/parallel/sharded_params.h"
#include "model/io/weights.h"

namespace sluice {

// Weights that a learner rank reads and never trains, such as a teacher's. The rank holds them
// whole or as its shard, and on its device or in pinned host memory.
class FrozenWeights {
 public:
  FrozenWeights(Layout layout, const WeightReader& read, Sharding sharding, bool offloads,
                const at::TensorOptions& options);

  // Sharded weights are gathered through `process_group`. This object must outlive the store.
  [[nodiscard]] SharedParams store(Communicator* process_group) const;

 private:
  Layout layout_;
  Shard shard_;
  at::Device device_;
  at::Tensor values_;
};

}  // namespace sluice
