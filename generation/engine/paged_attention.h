#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "generation/engine/block_tables.h"
#include "generation/scheduler/options.h"
#include "model/ops/attention.h"
#include "model/spec/model_spec.h"
#include "model/spec/token_batch.h"

namespace sluice {

// A server's KV cache, and attention over it.
class PagedAttention {
 public:
  PagedAttention(const ModelSpec& model, const SchedulerOptions& scheduling,
                 const at::TensorOptions& options);

  // Call this once for each batch, before its layers.
  void begin(const TokenBatch& batch);

  // Writes the batch's `keys` and `values` into that layer's cache, and attends to what is there.
  at::Tensor operator()(int layer, const at::Tensor& queries, const at::Tensor& keys,
                        const at::Tensor& values) const;

 private:
  AttentionSpec spec_;
  at::Tensor keys_;  // Each is [layers, slots, kv_heads, head_dim]. The CPU's is not contiguous.
  at::Tensor values_;
  std::optional<BlockTables> tables_;  // If the decode kernel takes the spans of one token.

  // The rest describes the present batch.
  at::Tensor slots_;  // Where each token is cached.
  bool has_decodes_ = false;
  Attend attention_;       // For the spans that the decode kernel does not take.
  at::Tensor other_rows_;  // The tokens of those spans, if the batch has decodes too.
};

}  // namespace sluice
