#include "model/ops/attention.h"

#include "kernels/choice.h"
#include "model/ops/cpu/attention.h"
#include "model/ops/differentiable.h"
#include "model/ops/flash_attention.h"
#include "model/ops/plain_attention.h"
#include "model/spec/working_set.h"

namespace sluice {
namespace {

Attend attention_on_cpu(std::span<const Span> spans, std::optional<std::int64_t> window) {
  return [attention = std::make_shared<const cpu::Attention>(spans, window)](
             const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values) {
    return differentiable(
        {queries, keys, values}, [&] { return attention->forward(queries, keys, values); },
        [attention](const Tensors& x, const at::Tensor& gradient) -> Tensors {
          const auto gradients = attention->backward(x[0], x[1], x[2], gradient);
          return {gradients.begin(), gradients.end()};
        });
  };
}

bool uses_flash(const AttentionSpec& attention, const at::TensorOptions& options) {
  return is_enabled(Kernel::kAttention) && !options.device().is_cpu() &&
         flash_attention_takes(attention.head_dim, options.dtype() == at::kBFloat16);
}

}  // namespace

Attend span_attention(std::span<const Span> spans, const AttentionSpec& attention,
                      const at::TensorOptions& options) {
  const at::Device device = options.device();
  // A kernel is not given the tokens that are outside the window of a span's every token.
  std::vector<Span> trimmed;
  if (attention.window) {
    for (const Span& span : spans)
      trimmed.push_back(
          {span.first, span.count, span.context.last(span.count + *attention.window - 1)});
    spans = trimmed;
  }
  if (uses_flash(attention, options)) return flash_attention(spans, attention.window, device);
  if (device.is_cpu() && is_enabled(Kernel::kAttention))
    return attention_on_cpu(spans, attention.window);
  return plain_attention(spans, attention, device);
}

// A sliding window shows each sample another part of its prompt, which takes a copy.
Attend pack_attention(std::span<const Span> spans, const AttentionSpec& attention,
                      const at::TensorOptions& options) {
  return uses_flash(attention, options) && !attention.window
             ? flash_attention_in_place(spans, options.device())
             : span_attention(spans, attention, options);
}

}  // namespace sluice
