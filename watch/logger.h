#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>

#include "actors/protocol/status.h"
#include "runtime/base/number.h"
#include "trial/folder.h"
#include "trial/records.h"

namespace sluice {

enum class Series : std::uint8_t { kTrain, kEval };
inline constexpr std::array kAllSeries{Series::kTrain, Series::kEval};

inline std::string_view name_of(Series series) { return enum_name(series, {"train", "eval"}); }

inline fs::path file_of(Series series, const TrialFolder& folder) {
  return series == Series::kTrain ? folder.metrics() : folder.evaluations();
}

// A callback that shows a line of text to the user.
using PrintFn = std::function<void(const std::string&)>;

// Mirrors a trial's metrics in another tool, such as TensorBoard. The trial's .jsonl files are the
// source of truth, and each call comes after they have changed. No call except `finish` may wait
// for the tool. A logger that throws is never called again.
class Logger {
 public:
  virtual ~Logger() = default;

  // Reloads everything from the files. It is called first, and after each return to a checkpoint.
  virtual void start_over() = 0;
  virtual void add(Series series, Step step, const Metrics& metrics) = 0;
  virtual void show(const Status& /*status*/) {}  // This is called on every tick.
  virtual void finish(bool /*failed*/, const std::function<bool()>& /*must_hurry*/) {}
};

}  // namespace sluice
