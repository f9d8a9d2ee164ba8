#include "rollout/prompt_order.h"

#include <utility>

#include "runtime/base/errors.h"
#include "runtime/base/random.h"

namespace sluice {

PromptOrder::PromptOrder(std::int64_t rows, bool shuffle, int seed, std::int64_t drawn)
    : rows_(rows), shuffle_(shuffle), seed_(seed), position_(drawn) {
  INVARIANT(rows > 0);
  if (shuffle && drawn % rows != 0) order_ = random_order(rows, seed, drawn / rows);
}

PromptId PromptOrder::next() {
  const std::int64_t epoch = position_ / rows_;
  const std::int64_t index = position_++ % rows_;
  if (shuffle_ && index == 0) order_ = random_order(rows_, seed_, epoch);
  return {epoch, shuffle_ ? order_[index] : index};
}

}  // namespace sluice
