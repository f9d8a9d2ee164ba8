#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "model/attention.h"
#include "model/packed_spans.h"
#include "model/token_batch.h"

namespace sluice {

// For keys or for values: [layers, slots, kv_heads, head_size]. The CPU's is not contiguous.
at::Tensor empty_cache(const Architecture& model, std::int64_t slots,
                       const at::TensorOptions& options);

// One batch's attention over the KV cache. Make it once for a batch and use it in every layer.
class PagedAttention {
 public:
  PagedAttention(const TokenBatch& batch, std::int64_t head_size, const at::TensorOptions& options);

  // Writes the batch's `keys` and `values` into one layer's cache, [slots, kv_heads, head_size],
  // and attends to what is there.
  at::Tensor operator()(const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values,
                        const at::Tensor& cached_keys, const at::Tensor& cached_values) const;

 private:
  at::Tensor slots_;  // Where each token of the batch is cached.
  std::optional<PackedSpans>
      gpu_decodes_;   // On a GPU, the spans of one token have their own kernel.
  Attend attention_;  // For the rest.
  at::Tensor other_rows_;
};

}  // namespace sluice
