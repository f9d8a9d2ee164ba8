#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "model/spec/token_batch.h"
#include "rollout/trajectory.h"
#include "runtime/base/errors.h"

namespace sluice {

// Holds the experts that each cached token used in a mixture of experts, by the token's slot in the
// KV cache. A token's entry is thus shared, evicted and computed again along with its keys and
// values.
class RoutingCache {
 public:
  explicit RoutingCache(int width) : width_(width) {}  // A width of 0 holds nothing.

  [[nodiscard]] bool is_in_use() const { return width_ > 0; }

  void store(std::span<const std::int64_t> slots, std::span<const ExpertId> routing) {
    INVARIANT(routing.size() == slots.size() * width_);
    for (std::size_t token = 0; token < slots.size(); ++token) {
      const std::size_t start = slots[token] * width_;
      by_slot_.resize(std::max(by_slot_.size(), start + width_));
      std::ranges::copy(routing.subspan(token * width_, width_), &by_slot_[start]);
    }
  }

  // `routing` covers the first tokens of `context`, and this extends it to cover `tokens` of them.
  void complete(std::vector<ExpertId>& routing, const KvSlots& context, std::int64_t tokens) const {
    const auto covered = static_cast<std::int64_t>(routing.size() / width_);
    const std::vector<std::int64_t> slots = context.slots(covered);
    for (const std::int64_t slot : std::span(slots).first(tokens - covered))
      std::copy_n(&by_slot_[slot * width_], width_, std::back_inserter(routing));
  }

 private:
  std::size_t width_;
  std::vector<ExpertId> by_slot_;
};

}  // namespace sluice
