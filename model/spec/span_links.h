#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "model/spec/token_batch.h"

namespace sluice {

// Works out, for a recurrent layer, which state each of a batch's spans starts from. A span is
// consecutive tokens of one sequence. It continues either from a state that was stored before the
// batch, or from an earlier span of the batch, as a sample does from its prompt.
struct SpanLinks {
  // The states are numbered in one list, which is `read` followed by `written`.
  struct Link {
    std::int64_t first = 0;  // The batch row of the span's first token.
    std::int64_t count = 0;
    std::optional<std::int64_t> from;  // This is empty at the start of a sequence.
    std::optional<std::int64_t> to;    // This is empty if the span's last state is not wanted.
  };

  // `taps` is the number of tokens that the layer's causal convolution covers.
  SpanLinks(std::span<const Span> spans, std::int64_t taps);

  std::vector<Link> links;            // There is one for each span.
  std::vector<std::int64_t> read;     // The slots of the stored states that the batch starts from.
  std::vector<std::int64_t> written;  // The slots of the states that the batch produces.

  // The convolution reads a matrix whose rows are one row of zeros, then the taps - 1 latest inputs
  // of each `read` state, and then the batch's tokens. These two lists are rows of that matrix.
  std::vector<std::int64_t> tap_rows;      // [tokens, taps]: what each token's convolution covers.
  std::vector<std::int64_t> history_rows;  // [written, taps - 1]: each new state's latest inputs.
};

}  // namespace sluice
