#include "generation/paged_attention.h"

#include <ATen/ops/empty.h>

#include "gpu/gpu.h"
#include "model/tensors.h"

namespace sluice {

// A core reads one head at a time, and is fastest if that head's slots follow each other.
at::Tensor empty_cache(const Architecture& model, std::int64_t slots,
                       const at::TensorOptions& options) {
  if (!options.device().is_cpu())
    return at::empty({model.layers, slots, model.kv_heads, model.head_size}, options);
  return at::empty({model.layers, model.kv_heads, slots, model.head_size}, options).transpose(1, 2);
}

PagedAttention::PagedAttention(const TokenBatch& batch, std::int64_t head_size,
                               const at::TensorOptions& options) {
  std::vector<std::int64_t> slots;
  std::vector<Span> decodes;
  std::vector<Span> others;
  std::vector<std::int64_t> other_rows;
  for (const Span& span : batch.spans) {
    slots.insert(slots.end(), span.context.end() - span.count, span.context.end());
    if (options.device().is_cpu() || !gpu::decode_kernel_takes(head_size)) continue;
    (span.count == 1 ? decodes : others).push_back(span);
    for (std::int64_t i = 0; span.count > 1 && i < span.count; ++i)
      other_rows.push_back(span.first + i);
  }
  slots_ = to_tensor(slots, options.device());
  if (decodes.empty()) {
    attention_ = span_attention(batch.spans, head_size, options);
    return;
  }
  gpu_decodes_.emplace(decodes, options.device());
  if (others.empty()) return;
  attention_ = span_attention(others, head_size, options);
  other_rows_ = to_tensor(other_rows, options.device());
}

at::Tensor PagedAttention::operator()(const at::Tensor& queries, const at::Tensor& keys,
                                      const at::Tensor& values, const at::Tensor& cached_keys,
                                      const at::Tensor& cached_values) const {
  cached_keys.index_copy_(0, slots_, keys);
  cached_values.index_copy_(0, slots_, values);
  if (!gpu_decodes_) return attention_(queries, cached_keys, cached_values);
  at::Tensor output = at::empty(queries.sizes(), queries.options());
  const at::Tensor dense = queries.contiguous();
  gpu::attend(gpu_decodes_->decode_problem(dense, cached_keys, cached_values, output),
              queries.dtype() == at::kBFloat16);
  if (attention_)
    output.index_copy_(0, other_rows_, attention_(queries, cached_keys, cached_values));
  return output;
}

}  // namespace sluice
