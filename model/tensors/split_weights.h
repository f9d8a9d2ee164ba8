#pragma once

#include <ATen/core/Tensor.h>

#include "model/spec/layout.h"

namespace sluice {

// Cuts a model's weights, or its LoRA adapters, into those of one tensor-parallel rank. The layouts
// are those of a model and of its split_model(), and must outlive this object.
struct WeightSplit {
  const Layout& whole;
  const Layout& of_rank;
  int rank;
  int ranks;

  // Copies this rank's share of one unit's `values` into `flat`, which has the layout `of_rank`.
  void copy_unit(int unit, const at::Tensor& values, const at::Tensor& flat) const;
};

}  // namespace sluice
