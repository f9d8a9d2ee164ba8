#include "model/packed_spans.h"

#include <algorithm>
#include <limits>

#include "model/tensors.h"

namespace sluice {

PackedSpans::PackedSpans(std::span<const Span> spans, at::Device device) {
  std::vector<std::int64_t> queries;
  std::vector<std::int64_t> contexts;
  std::vector<std::int32_t> query_ends{0};
  std::vector<std::int32_t> context_ends{0};
  for (const Span& span : spans) {
    for (std::int64_t i = 0; i < span.count; ++i) queries.push_back(span.first + i);
    contexts.insert(contexts.end(), span.context.begin(), span.context.end());
    INVARIANT(contexts.size() <= std::numeric_limits<std::int32_t>::max());
    query_ends.push_back(static_cast<std::int32_t>(queries.size()));
    context_ends.push_back(static_cast<std::int32_t>(contexts.size()));
    most_queries = std::max(most_queries, span.count);
    longest_context = std::max(longest_context, std::ssize(span.context));
  }
  query_rows = to_tensor(queries, device);
  context_rows = to_tensor(contexts, device);
  query_bounds = to_tensor(query_ends, device);
  context_bounds = to_tensor(context_ends, device);
}

gpu::DecodeProblem PackedSpans::decode_problem(const at::Tensor& queries, const at::Tensor& keys,
                                               const at::Tensor& values,
                                               const at::Tensor& output) const {
  INVARIANT(most_queries == 1 && gpu::decode_kernel_takes(queries.size(2)));
  return {.queries = memory_of<char>(queries).data(),
          .keys = memory_of<char>(keys).data(),
          .values = memory_of<char>(values).data(),
          .output = memory_of<char>(output).data(),
          .rows = query_rows.const_data_ptr<std::int64_t>(),
          .bounds = context_bounds.const_data_ptr<std::int32_t>(),
          .slots = context_rows.const_data_ptr<std::int64_t>(),
          .sequences = static_cast<int>(query_rows.numel()),
          .heads = static_cast<int>(queries.size(1)),
          .kv_heads = static_cast<int>(keys.size(1)),
          .head_size = static_cast<int>(queries.size(2))};
}

}  // namespace sluice
