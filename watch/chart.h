#pragma once

#include <string>
#include <vector>

#include "watch/html.h"

namespace sluice {

// Draws the line charts of the HTML report.

struct Point {
  double step = 0;
  double value = 0;
};

struct Line {
  std::string name;
  std::vector<Point> points;
};

// Returns an SVG chart, in which line n has the CSS class `line_class(n)`. A line with more points
// than fit is drawn as the means of neighbouring points, inside a band from their minimum to their
// maximum.
Html chart_of(const std::vector<Line>& lines);

std::string line_class(std::size_t index);

}  // namespace sluice
