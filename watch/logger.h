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

using Say = std::function<void(const std::string&)>;

// Shows a trial in another tool. The .jsonl files are the truth, and each call comes after they
// have changed. Until `finish`, no call may wait for that tool. One that throws is the last.
class Logger {
 public:
  virtual ~Logger() = default;

  virtual void start_over() = 0;  // From the files. It comes first, and after each recovery.
  virtual void add(Series series, Step step, const Metrics& metrics) = 0;
  virtual void show(const Status& /*status*/) {}  // Every tick.
  virtual void finish(bool /*failed*/, const std::function<bool()>& /*must_hurry*/) {}
};

}  // namespace sluice
