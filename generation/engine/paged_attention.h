#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "generation/engine/block_tables.h"
#include "generation/scheduler/options.h"
#include "model/ops/attention.h"
#include "model/ops/kv_cache.h"
#include "model/spec/model_spec.h"
#include "model/spec/token_batch.h"

namespace sluice {

// Owns a generation server's paged KV cache for the layers of one kind, either those with a sliding
// window or those without, and computes attention over it. A slot is the cache position of one
// token, and a span is a run of consecutive tokens of one sequence.
class PagedAttention {
 public:
  PagedAttention(const ModelSpec& model, CacheKind kind, const SchedulerOptions& scheduling,
                 const at::TensorOptions& options);

  // Call this once for each batch, before its layers.
  void begin(std::span<const Span> spans);

  // Returns where the batch's keys and values go. `layer` counts only the layers of this kind.
  [[nodiscard]] KvCache cache(int layer) const { return {keys_[layer], values_[layer], slots_}; }
  // Attends to the contexts in one layer's cache, once the batch has been written to it.
  at::Tensor operator()(const at::Tensor& queries, const at::Tensor& keys,
                        const at::Tensor& values) const;

  // Returns a context for the sequences that pad a batch. No block has its one slot.
  [[nodiscard]] KvSlots padding() const;

 private:
  AttentionSpec spec_;
  // Both are [layers, slots, kv_heads, head_dim]. On a CPU they are not contiguous.
  at::Tensor keys_;
  at::Tensor values_;
  // Set if the GPU's decode kernel handles the one-token spans.
  std::optional<BlockTables> tables_;
  InputBuffer<std::int64_t> slot_buffer_;

  // The remaining members describe the current batch.
  at::Tensor slots_;  // The cache slot of each token.
  bool has_decodes_ = false;
  Attend attention_;       // Attention for the spans that the decode kernel does not handle.
  at::Tensor other_rows_;  // The batch rows of those spans, if the batch also has decodes.
};

}  // namespace sluice
