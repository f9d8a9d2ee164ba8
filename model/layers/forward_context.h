#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <optional>

#include "model/layers/rotary_embedding.h"
#include "model/layers/tensor_parallel_rank.h"
#include "model/ops/attend.h"
#include "model/ops/delta_rule.h"
#include "model/ops/kv_cache.h"

namespace sluice {

// What a layer needs to know about its batch, besides the hidden states.
struct ForwardContext {
  const RotaryEmbeddings& rope;
  const TensorParallelRank& rank;
  // These two functions know where the layer's keys and values, or its recurrent states, are kept.
  Attend attend;
  std::function<at::Tensor(const DeltaInputs&)> recur;
  // Takes the experts that the router prefers, [tokens, top_k], and returns those to use.
  std::function<at::Tensor(const at::Tensor&)> choose_experts;
  // The indices of the tokens whose results are wanted, or undefined if all are wanted. For most of
  // a prompt, the last layer needs to compute only keys and values.
  at::Tensor wanted_rows;
  // If this is set, the layer writes its keys and values here, and passes the whole cache to
  // `attend`.
  std::optional<KvCache> kv_cache{};

  [[nodiscard]] at::Tensor wanted(const at::Tensor& all) const {
    return wanted_rows.defined() ? all.index_select(0, wanted_rows) : all;
  }
  [[nodiscard]] bool wants_nothing() const {
    return wanted_rows.defined() && wanted_rows.numel() == 0;
  }
};

}  // namespace sluice
