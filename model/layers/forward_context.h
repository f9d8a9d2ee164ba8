#pragma once

#include <ATen/core/Tensor.h>

#include "model/layers/rotary_embedding.h"
#include "model/ops/attend.h"

namespace sluice {

// What a layer needs to know about its batch, besides the hidden states.
struct ForwardContext {
  const RotaryEmbedding& rope;
  Attend attend;  // This function knows where the layer's keys and values are kept.
  // The indices of the tokens whose results are wanted, or undefined if all are wanted. For most of
  // a prompt, the last layer needs to compute only keys and values.
  at::Tensor wanted_rows;

  [[nodiscard]] at::Tensor wanted(const at::Tensor& all) const {
    return wanted_rows.defined() ? all.index_select(0, wanted_rows) : all;
  }
  [[nodiscard]] bool wants_nothing() const {
    return wanted_rows.defined() && wanted_rows.numel() == 0;
  }
};

}  // namespace sluice
