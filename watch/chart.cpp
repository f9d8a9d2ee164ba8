// Draws line charts as inline SVG.

#include "watch/chart.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "runtime/base/number.h"

namespace sluice {
namespace {

constexpr int kLeft = 62;
constexpr int kRight = 460;
constexpr int kTop = 10;
constexpr int kBottom = 210;
constexpr std::size_t kMaxPoints = 400;
constexpr std::size_t kMaxDots = 60;

struct Range {
  double least = INFINITY;
  double most = -INFINITY;

  void include(double value) { *this = {std::min(least, value), std::max(most, value)}; }
};

// Maps values to coordinates in the picture. An axis starts and ends on a tick.
class Axis {
 public:
  Axis(Range range, int from, int to, bool whole) : from_(from), to_(to) {
    const double size = std::max(std::abs(range.least), std::abs(range.most));
    const double margin = size > 0 ? size / 4 : 1;
    // A flat range is widened, so that the axis has a length.
    if (range.most - range.least <= 1e-5 * size)
      range = whole ? Range{0, 1} : Range{range.least - margin, range.most + margin};
    // Ticks are 1, 2 or 5 times a power of ten apart, which divides the range into about five
    // parts.
    const double rough = std::max((range.most - range.least) / 5, whole ? 1 : 1e-300);
    const double power = std::pow(10, std::floor(std::log10(rough)));
    for (const double factor : {10, 5, 2, 1}) {
      if (factor * power >= rough) gap_ = factor * power;
    }
    first_ = std::floor(range.least / gap_);
    last_ = std::ceil(range.most / gap_);
  }

  double operator()(double value) const {
    return from_ + ((to_ - from_) * ((value / gap_) - first_) / (last_ - first_));
  }

  [[nodiscard]] std::vector<double> ticks() const {
    std::vector<double> ticks;
    for (int i = 0; i <= last_ - first_ && i <= 10; ++i) ticks.push_back((first_ + i) * gap_);
    return ticks;
  }

 private:
  int from_;
  int to_;
  double gap_ = 1;
  double first_;  // first_ and last_ are the ends of the axis, in multiples of gap_.
  double last_;
};

// A long line is drawn as the means of runs of points, inside a band from each run's least to its
// greatest value.
Html draw(const Line& line, const Axis& x, const Axis& y) {
  const std::size_t run_length = divide_rounding_up(line.points.size(), kMaxPoints);
  std::string means;
  std::string band;
  Html dots;
  for (std::span rest(line.points); !rest.empty();) {
    const std::span part = rest.first(std::min(run_length, rest.size()));
    rest = rest.subspan(part.size());
    Range range;
    double mean = 0;
    for (const Point& point : part) {
      range.include(point.value);
      mean += point.value / static_cast<double>(part.size());
    }
    const double step = part.back().step;
    const auto place = [&](double value) {
      return fmt::format("{:.1f},{:.1f} ", x(step), y(value));
    };
    means += place(mean);
    if (run_length > 1) band = place(range.least).append(band).append(place(range.most));
    if (line.points.size() > kMaxDots) continue;
    dots += Html(
        R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.5"><title>{}, step {:.0f}: {:.4g}</title></circle>)",
        x(step), y(mean), line.name, step, mean);
  }
  return Html(R"(<polygon points="{}"/><polyline points="{}"><title>{}</title></polyline>{})", band,
              means, line.name, dots);
}

}  // namespace

std::string line_class(std::size_t index) {
  constexpr std::size_t kColors = 8;
  return fmt::format("c{} d{}", index % kColors, index / kColors % 3);
}

Html chart_of(const std::vector<Line>& lines) {
  Range steps;
  Range values;
  for (const Line& line : lines) {
    for (const auto& [step, value] : line.points) {
      steps.include(step);
      values.include(value);
    }
  }
  steps.include(0);
  const Axis x(steps, kLeft, kRight, /*whole=*/true);
  const Axis y(values, kBottom, kTop, /*whole=*/false);
  Html content;
  for (const double tick : y.ticks()) {
    content += Html(
        R"(<line x1="{0}" x2="{1}" y1="{2:.1f}" y2="{2:.1f}"/><text class="y" x="{3}" y="{2:.1f}">{4:.6g}</text>)",
        kLeft, kRight, y(tick), kLeft - 6, tick);
  }
  for (const double tick : x.ticks())
    content += Html(R"(<text x="{:.1f}" y="{}">{:.0f}</text>)", x(tick), kBottom + 16, tick);
  for (std::size_t index = 0; index < lines.size(); ++index) {
    content += Html(R"(<g class="{}">{}</g>)", line_class(index), draw(lines[index], x, y));
  }
  return Html(R"(<svg viewBox="0 0 {} {}" role="img">{}<text x="{}" y="{}">step</text></svg>)",
              kRight + 20, kBottom + 34, content, (kLeft + kRight) / 2, kBottom + 31);
}

}  // namespace sluice
