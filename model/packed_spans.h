#pragma once

#include <ATen/core/Tensor.h>

#include <span>

#include "gpu/decode_problem.h"
#include "model/token_batch.h"

namespace sluice {

// Spans end to end without padding, as a GPU's attention kernels take them.
struct PackedSpans {
  PackedSpans(std::span<const Span> spans, at::Device device);

  // For spans of one token. It writes their rows of `output`. All four tensors are contiguous.
  [[nodiscard]] gpu::DecodeProblem decode_problem(const at::Tensor& queries, const at::Tensor& keys,
                                                  const at::Tensor& values,
                                                  const at::Tensor& output) const;

  at::Tensor query_rows;  // In the batch.
  at::Tensor context_rows;
  at::Tensor query_bounds;  // [spans + 1], in int32: where each begins in the two above.
  at::Tensor context_bounds;
  std::int64_t most_queries = 0;
  std::int64_t longest_context = 0;
};

}  // namespace sluice
