#pragma once

#include <ATen/core/Tensor.h>

#include "runtime/network/communicator.h"

namespace sluice {

// One of the ranks that run a split_model() together. The default is a model that is not split.
// There is no backward pass.
struct TensorParallelRank {
  int index = 0;
  int count = 1;
  Communicator* process_group = nullptr;

  // Returns the sum over the ranks, which is made in float32 and has the same bits on every rank.
  [[nodiscard]] at::Tensor sum(const at::Tensor& partial) const;
  // Returns the factor for each row that turns an RMSNorm over this rank's columns of `rows` into
  // one over the columns of all ranks.
  [[nodiscard]] at::Tensor norm_correction(const at::Tensor& rows, double epsilon) const;
};

}  // namespace sluice
