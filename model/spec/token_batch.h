#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "gpu/decode_problem.h"

namespace sluice {

using gpu::SlotRange;

// Lists, in order, the slots that hold a sequence's keys and values. A slot is one token's row in
// the key and value tensors. A generation server's context has a range for each KV cache block, and
// a learner's context has one range for each branch on its path, such as a prompt and a sample.
class KvSlots {
 public:
  void append(std::int64_t first, std::int64_t count) {
    ranges_.push_back({static_cast<std::int32_t>(first), static_cast<std::int32_t>(count)});
    size_ += count;
  }

  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] const std::vector<SlotRange>& ranges() const { return ranges_; }

  // Returns the slot of each token from position `begin` on.
  [[nodiscard]] std::vector<std::int64_t> slots(std::int64_t begin = 0) const {
    std::vector<std::int64_t> slots(size_ - begin);
    auto next = slots.rbegin();
    for (auto range = ranges_.rbegin(); next != slots.rend(); ++range) {
      for (int i = range->count - 1; i >= 0 && next != slots.rend(); --i)
        *next++ = range->first + i;
    }
    return slots;
  }

  // Returns the slots of the last `count` tokens, or of all tokens if there are fewer.
  [[nodiscard]] KvSlots last(std::int64_t count) const {
    KvSlots rest;
    std::int64_t to_skip = std::max<std::int64_t>(0, size_ - count);
    for (const SlotRange range : ranges_) {
      const std::int64_t skipped = std::min<std::int64_t>(to_skip, range.count);
      to_skip -= skipped;
      if (skipped < range.count) rest.append(range.first + skipped, range.count - skipped);
    }
    return rest;
  }

 private:
  std::vector<SlotRange> ranges_;
  std::int64_t size_ = 0;
};

// For a recurrent layer, the slots of the states before and after some tokens of a sequence. A
// sample forks from its prompt by starting from the prompt's slot.
struct StateSlots {
  std::optional<int> from{};  // This is empty at the start of a sequence.
  std::optional<int> to{};    // This is empty if nothing continues from these tokens.
};

// Consecutive tokens of one sequence. `context` is the whole sequence so far, and so it ends with
// these tokens' own slots. Sequences that share a prompt list the same slots for it.
struct Span {
  std::int64_t first = 0;  // The batch row of the span's first token.
  std::int64_t count = 0;
  KvSlots context;
  StateSlots state{};
};

// Returns the slots of the spans' own tokens, in the order of the batch's rows.
inline std::vector<std::int64_t> own_slots(std::span<const Span> spans) {
  std::vector<std::int64_t> slots;
  for (const Span& span : spans)
    std::ranges::copy(span.context.slots(span.context.size() - span.count),
                      std::back_inserter(slots));
  return slots;
}

// The input of one forward pass: spans, packed without padding.
struct TokenBatch {
  std::vector<std::int64_t> tokens;
  std::vector<std::int64_t> positions;
  std::vector<Span> spans;

  [[nodiscard]] std::int64_t size() const { return std::ssize(tokens); }

  void add(std::span<const std::int32_t> ids, KvSlots context, StateSlots state = {}) {
    for (auto position = context.size() - std::ssize(ids); position < context.size();) {
      positions.push_back(position++);
    }
    spans.push_back({size(), std::ssize(ids), std::move(context), state});
    tokens.insert(tokens.end(), ids.begin(), ids.end());
  }
};

// Some of a batch's spans, renumbered as a batch of their own.
struct SpanSubset {
  std::vector<Span> spans;
  std::vector<std::int64_t> rows;  // The row that each of their tokens has in the whole batch.

  void add(Span span) {
    const std::int64_t first = std::exchange(span.first, std::ssize(rows));
    for (std::int64_t i = 0; i < span.count; ++i) rows.push_back(first + i);
    spans.push_back(std::move(span));
  }
};

}  // namespace sluice
