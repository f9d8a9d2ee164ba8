#include "model/attention.h"

#include <ATen/ops/_flash_attention_forward.h>

#include "model/cpu/attention.h"
#include "model/differentiable.h"
#include "model/packed_spans.h"
#include "model/padded_attention.h"

namespace sluice {
namespace {

Attend attention_on_cpu(std::span<const Span> spans) {
  return [attention = std::make_shared<const cpu::Attention>(spans)](
             const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values) {
    return differentiable(
        {queries, keys, values}, [&] { return attention->forward(queries, keys, values); },
        [attention](const Tensors& x, const at::Tensor& gradient) -> Tensors {
          const auto gradients = attention->backward(x[0], x[1], x[2], gradient);
          return {gradients.begin(), gradients.end()};
        });
  };
}

}  // namespace

Attend span_attention(std::span<const Span> spans, std::int64_t head_size,
                      const at::TensorOptions& options) {
  if (options.device().is_cpu()) return attention_on_cpu(spans);
  const bool has_flash = options.dtype() == at::kBFloat16 && head_size % 8 == 0 && head_size <= 128;
  if (!has_flash) return PaddedAttention(spans, options);
  // FlashAttention aligns the causal mask with a context's end, which is where a span's tokens are.
  return [packed = PackedSpans(spans, options.device())](
             const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values) {
    return std::get<0>(at::_flash_attention_forward(
        queries.index_select(0, packed.query_rows), keys.index_select(0, packed.context_rows),
        values.index_select(0, packed.context_rows), packed.query_bounds, packed.context_bounds,
        packed.most_queries, packed.longest_context, /*dropout_p=*/0, /*is_causal=*/true,
        /*return_debug_mask=*/false));
  };
}

}  // namespace sluice
