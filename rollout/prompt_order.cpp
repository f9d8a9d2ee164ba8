#include "rollout/prompt_order.h"

#include <numeric>
#include <utility>

#include "runtime/errors.h"
#include "runtime/random.h"

namespace sluice {

PromptOrder::PromptOrder(std::int64_t rows, bool shuffle, int seed, std::int64_t drawn)
    : rows_(rows), shuffle_(shuffle), seed_(seed), position_(drawn), order_(shuffle ? rows : 0) {
  INVARIANT(rows > 0);
  if (drawn % rows != 0) arrange(drawn / rows);
}

PromptId PromptOrder::next() {
  const std::int64_t epoch = position_ / rows_;
  const std::int64_t index = position_++ % rows_;
  if (index == 0) arrange(epoch);
  return {epoch, shuffle_ ? order_[index] : index};
}

// Not std::shuffle, whose result differs between standard libraries.
void PromptOrder::arrange(std::int64_t epoch) {
  std::iota(order_.begin(), order_.end(), 0);
  for (std::int64_t last = std::ssize(order_) - 1; last > 0; --last) {
    std::swap(order_[last], order_[random_bits({seed_, epoch, last}) % (last + 1)]);
  }
}

}  // namespace sluice
