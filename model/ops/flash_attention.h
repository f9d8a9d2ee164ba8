#pragma once

#include <optional>
#include <span>

#include "model/ops/attend.h"
#include "model/spec/token_batch.h"

namespace sluice {

// These return causal attention over spans (runs of consecutive tokens; see attention.h) on a GPU,
// using LibTorch's variable-length FlashAttention. The first gathers a copy of each context.
Attend flash_attention(std::span<const Span> spans, std::optional<std::int64_t> window,
                       at::Device device);
// The second is for the spans of `pack_attention`. Each span attends to itself, and the spans
// that share a prefix, such as a prompt, attend to it together. The results are merged by their
// log-sum-exp.
Attend flash_attention_in_place(std::span<const Span> spans, at::Device device);

}  // namespace sluice
