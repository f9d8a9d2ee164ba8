#pragma once

#include <cstdint>
#include <vector>

#include "rollout/trajectory.h"

namespace sluice {

// Yields every row of the data once in each epoch, without end. An epoch's order depends only on
// the seed and the epoch's number.
class PromptOrder {
 public:
  PromptOrder(std::int64_t rows, bool shuffle, int seed, std::int64_t drawn = 0);
  PromptId next();
  [[nodiscard]] std::int64_t drawn() const { return position_; }

 private:
  std::int64_t rows_;
  bool shuffle_;
  int seed_;
  std::int64_t position_;
  std::vector<std::int32_t> order_;  // The current epoch's order, if the rows are shuffled.
};

}  // namespace sluice
