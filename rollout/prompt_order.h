#pragma once

#include <cstdint>
#include <vector>

#include "rollout/trajectory.h"

namespace sluice {

// Every row once an epoch, epoch after epoch. An epoch's order depends on the seed and its number.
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
  std::vector<std::int32_t> order_;  // If it is shuffled.
};

}  // namespace sluice
