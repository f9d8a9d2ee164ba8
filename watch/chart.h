#pragma once

#include <string>
#include <vector>

#include "watch/html.h"

namespace sluice {

struct Point {
  double step = 0;
  double value = 0;
};

struct Line {
  std::string name;
  std::vector<Point> points;
};

// An SVG of the lines, in which the nth has the class `line_class(n)`. Where a line has more points
// than there is room for, it is of their means, in a band from the least to the most.
Html chart_of(const std::vector<Line>& lines);

std::string line_class(std::size_t index);

}  // namespace sluice
