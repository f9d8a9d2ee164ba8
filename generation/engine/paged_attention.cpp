#include "generation/engine/paged_attention.h"

#include <ATen/ops/empty.h>

#include <utility>

#include "kernels/choice.h"
#include "model/ops/determinism.h"
#include "model/ops/invariant_attention.h"
#include "model/ops/plain_attention.h"
#include "model/spec/working_set.h"
#include "model/tensors/tensors.h"

namespace sluice {
namespace {

// A CPU core reads one head at a time, and is fastest if that head's slots are adjacent.
at::Tensor empty_cache(const AttentionSpec& spec, std::int64_t layers, std::int64_t slots,
                       const at::TensorOptions& options) {
  if (!options.device().is_cpu())
    return at::empty({layers, slots, spec.kv_heads, spec.head_dim}, options);
  return at::empty({layers, spec.kv_heads, slots, spec.head_dim}, options).transpose(1, 2);
}

}  // namespace

PagedAttention::PagedAttention(const ModelSpec& model, CacheKind kind,
                               const SchedulerOptions& scheduling, const at::TensorOptions& options)
    : spec_(model.attention()), slot_buffer_(kMaxGraphBatch, options.device()) {
  const bool has_window = kind == CacheKind::kWindow;
  spec_.window = has_window ? model.window() : std::nullopt;
  const std::int64_t blocks =
      has_window ? scheduling.model.window_blocks : scheduling.block_count();
  const std::int64_t slots = (blocks * scheduling.block_size) + 1;  // The last is for padding.
  for (at::Tensor* cache : {&keys_, &values_})
    *cache = empty_cache(spec_, count_layers(model, kind), slots, options);
  if (options.device().is_cpu() || !gpu::decode_kernel_takes(spec_.head_dim) ||
      !is_enabled(Kernel::kDecodeAttention)) {
    return;
  }
  const int width = spec_.window ? scheduling.window_table_width(*spec_.window)
                                 : scheduling.table_width(model.context);
  tables_.emplace(spec_, scheduling.most_padded_spans(), width, scheduling.block_size,
                  options.device());
}

// The decode kernel knows no window, because the scheduler lists just the tokens that are in it.
void PagedAttention::begin(std::span<const Span> spans) {
  const at::Device device = keys_.device();
  slots_ = slot_buffer_.upload(own_slots(spans));
  has_decodes_ = tables_ && std::ranges::count(spans, 1, &Span::count) > 0;
  attention_ = {};
  if (is_batch_invariant() && (!device.is_cpu() || !is_enabled(Kernel::kAttention) ||
                               !is_enabled(Kernel::kDecodeAttention))) {
    has_decodes_ = false;
    attention_ = invariant_attention(spans, spec_, device);
    return;
  }
  if (!tables_ || !has_decodes_) {
    // The CPU has one kernel for decoding and prefill, so disabling either kernel disables it here.
    attention_ = device.is_cpu() && !is_enabled(Kernel::kDecodeAttention)
                     ? plain_attention(spans, spec_, device)
                     : span_attention(spans, spec_, keys_.options());
    return;
  }
  std::vector<const Span*> decodes;
  SpanSubset others;
  for (const Span& span : spans) span.count == 1 ? decodes.push_back(&span) : others.add(span);
  tables_->update(decodes);
  if (others.spans.empty()) return;
  attention_ = span_attention(others.spans, spec_, keys_.options());
  other_rows_ = to_tensor(others.rows, device);
}

at::Tensor PagedAttention::operator()(const at::Tensor& queries, const at::Tensor& keys,
                                      const at::Tensor& values) const {
  if (!tables_ || !has_decodes_) return attention_(queries, keys, values);
  at::Tensor output = at::empty(queries.sizes(), queries.options());
  tables_->attend(queries.contiguous(), keys, values, output);
  if (attention_)
    output.index_copy_(0, other_rows_,
                       attention_(queries.index_select(0, other_rows_), keys, values));
  return output;
}

KvSlots PagedAttention::padding() const {
  KvSlots context;
  context.append(keys_.size(1) - 1, 1);
  return context;
}

}  // namespace sluice
