#pragma once

#include <cstdint>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "rollout/trajectory.h"
#include "runtime/wire/fields.h"

// The rows of a trial's .jsonl files.
namespace sluice {

using Metrics = std::map<std::string, double>;  // NaN is written as null.

// The metric that counts what a step trained on.
inline const char* unit_of_work(const Metrics& metrics) {
  return metrics.contains("transitions") ? "transitions" : "tokens";
}

// Each metric's mean, over the times that it was given.
class Means {
 public:
  void add(const std::string& name, double value);
  void add(const Metrics& metrics);
  [[nodiscard]] Metrics values() const;

 private:
  std::map<std::string, std::pair<double, double>> sums_and_counts_;
};

std::string line_of(const nlohmann::ordered_json& row);  // Text that is not UTF-8 is mended.

// A row of metrics.jsonl or eval.jsonl.
std::string line_of(Step step, const Metrics& metrics);

// How a prompt ends.
enum class Outcome : std::uint8_t { kTrained, kFiltered, kFailed };
std::string_view name_of(Outcome outcome);

struct LedgerRow {
  Step step;  // That trained it, or that was being formed when it ended.
  PromptId prompt;
  Outcome outcome = Outcome::kTrained;
  std::optional<VersionRange> versions;  // Empty if nothing was generated.
  std::string reason;
  WIRE_FIELDS(step, prompt, outcome, versions, reason);
};

inline constexpr std::size_t kSamplesShown = 4;

struct ShownSample {
  std::string prompt;
  std::string completion;
  std::optional<double> reward;
  WIRE_FIELDS(prompt, completion, reward);
};

// What people see of a step.
struct StepSummary {
  Metrics metrics;
  PromptId shown_prompt;
  std::vector<ShownSample> shown;
  std::vector<double> returns{};  // Of a control task's episodes that ended in its batch.
  WIRE_FIELDS(metrics, shown_prompt, shown, returns);
};

struct StepRecord {
  Step step;
  StepSummary summary;
  std::vector<LedgerRow> rows;
  WIRE_FIELDS(step, summary, rows);
};

struct EvalRow {
  Step step;  // That published the version.
  Metrics metrics;
  WIRE_FIELDS(step, metrics);
};

}  // namespace sluice
