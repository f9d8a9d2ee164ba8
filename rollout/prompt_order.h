#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "rollout/trajectory.h"

namespace sluice {

// One data set's part of the rows. The rows of a mix are numbered through all its data sets.
struct SourceRows {
  std::string name;  // This is empty unless the data is a mix.
  std::int64_t first = 0;
  std::int64_t rows = 0;
  double weight = 1;
  WIRE_FIELDS(name, first, rows, weight);
};

// Yields every row of a data set once in each of that set's epochs, without end. An epoch's order
// depends only on the seed, the data set and the epoch's number. Several data sets take turns, so
// that at any time each has about its weight's share of the rows drawn.
class PromptOrder {
 public:
  PromptOrder(const std::vector<SourceRows>& sources, bool shuffle, int seed,
              std::int64_t drawn = 0);
  PromptId next();
  [[nodiscard]] std::int64_t drawn() const { return position_; }

 private:
  struct Source {
    SourceRows part;
    std::int64_t drawn = 0;
    std::vector<std::int32_t> order{};  // The current epoch's order, once it has been shuffled.
  };

  [[nodiscard]] Source& furthest_behind();

  std::vector<Source> sources_;
  bool shuffle_;
  int seed_;
  std::int64_t position_;
};

}  // namespace sluice
