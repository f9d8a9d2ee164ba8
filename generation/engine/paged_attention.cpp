#include "generation/engine/paged_attention.h"

#include <ATen/ops/empty.h>

#include <utility>

#include "kernels/choice.h"
#include "model/ops/plain_attention.h"
#include "model/tensors/tensors.h"

namespace sluice {
namespace {

// A CPU core reads one head at a time, and is fastest if that head's slots are adjacent.
at::Tensor empty_cache(const ModelSpec& model, const SchedulerOptions& scheduling,
                       const at::TensorOptions& options) {
  const auto [kv_heads, head_dim] = cache_spec(model.layers.front());
  const std::int64_t slots = std::int64_t{scheduling.block_count()} * scheduling.block_size;
  if (!options.device().is_cpu())
    return at::empty({model.layer_count(), slots, kv_heads, head_dim}, options);
  return at::empty({model.layer_count(), kv_heads, slots, head_dim}, options).transpose(1, 2);
}

}  // namespace

PagedAttention::PagedAttention(const ModelSpec& model, const SchedulerOptions& scheduling,
                               const at::TensorOptions& options)
    : spec_(model.attention()),
      keys_(empty_cache(model, scheduling, options)),
      values_(empty_cache(model, scheduling, options)) {
  if (options.device().is_cpu() || !gpu::decode_kernel_takes(spec_.head_dim) ||
      !is_enabled(Kernel::kDecodeAttention)) {
    return;
  }
  tables_.emplace(scheduling.most_spans(), scheduling.most_blocks(model.context),
                  scheduling.block_size, options.device());
}

void PagedAttention::begin(const TokenBatch& batch) {
  const at::Device device = keys_.device();
  std::vector<std::int64_t> slots;
  std::vector<const Span*> decodes;
  for (const Span& span : batch.spans) {
    std::ranges::copy(span.context.slots(span.context.size() - span.count),
                      std::back_inserter(slots));
    if (tables_ && span.count == 1) decodes.push_back(&span);
  }
  slots_ = to_tensor(slots, device);
  has_decodes_ = !decodes.empty();
  attention_ = {};
  if (!tables_ || !has_decodes_) {
    // The CPU has one kernel for decoding and prefill, so disabling either kernel disables it here.
    attention_ = device.is_cpu() && !is_enabled(Kernel::kDecodeAttention)
                     ? plain_attention(batch.spans, spec_.heads, device)
                     : span_attention(batch.spans, spec_, keys_.options());
    return;
  }
  tables_->update(decodes);
  std::vector<Span> others;
  std::vector<std::int64_t> other_rows;
  for (const Span& span : batch.spans) {
    if (span.count == 1) continue;
    others.push_back({std::ssize(other_rows), span.count, span.context});
    for (std::int64_t i = 0; i < span.count; ++i) other_rows.push_back(span.first + i);
  }
  if (others.empty()) return;
  attention_ = span_attention(others, spec_, keys_.options());
  other_rows_ = to_tensor(other_rows, device);
}

at::Tensor PagedAttention::operator()(int layer, const at::Tensor& queries, const at::Tensor& keys,
                                      const at::Tensor& values) const {
  const at::Tensor cached_keys = keys_[layer].index_copy_(0, slots_, keys);
  const at::Tensor cached_values = values_[layer].index_copy_(0, slots_, values);
  if (!tables_ || !has_decodes_) return attention_(queries, cached_keys, cached_values);
  at::Tensor output = at::empty(queries.sizes(), queries.options());
  tables_->attend(queries.contiguous(), cached_keys, cached_values, output);
  if (attention_) {
    output.index_copy_(
        0, other_rows_,
        attention_(queries.index_select(0, other_rows_), cached_keys, cached_values));
  }
  return output;
}

}  // namespace sluice
