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

// The rows of a trial's .jsonl files: metrics, evaluations, sample completions, and the ledger,
// which records the outcome of each prompt.
namespace sluice {

using Metrics = std::map<std::string, double>;  // NaN is written as null.

// Returns the name that a metric has for one data set of a mix.
inline std::string metric_of_source(const std::string& source, const std::string& metric) {
  return "data/" + source + "/" + metric;
}

// Returns the name of the metric that counts what a step trained on.
inline const char* unit_of_work(const Metrics& metrics) {
  return metrics.contains("transitions") ? "transitions" : "tokens";
}

// Accumulates each metric's mean over the times that the metric was added.
class Means {
 public:
  void add(const std::string& name, double value);
  void add(const Metrics& metrics);
  [[nodiscard]] Metrics values() const;

 private:
  std::map<std::string, std::pair<double, double>> sums_and_counts_;
};

// Formats a row as one line, repairing invalid UTF-8.
std::string line_of(const nlohmann::ordered_json& row);

// Formats a row of metrics.jsonl or eval.jsonl.
std::string line_of(Step step, const Metrics& metrics);

// The final outcome of a prompt.
enum class Outcome : std::uint8_t { kTrained, kFiltered, kFailed };
std::string_view name_of(Outcome outcome);

struct LedgerRow {
  // The step that trained on the prompt, or whose batch was being formed when the prompt ended.
  Step step;
  PromptId prompt;
  Outcome outcome = Outcome::kTrained;
  // The weight versions that sampled the group, or empty if nothing was generated.
  std::optional<VersionRange> versions;
  std::string reason;
  // In a mix of data sets, these are the name of the prompt's, and its row there.
  std::string source{};
  std::int64_t source_row = 0;
  WIRE_FIELDS(step, prompt, outcome, versions, reason, source, source_row);
};

inline constexpr std::size_t kSamplesShown = 16;  // The most that are stored of one group.

struct ShownSample {
  std::string prompt;
  std::string completion;
  std::optional<double> reward;
  // For an episode, this is JSON: a list of its branches, each of which is a list of messages.
  std::string conversations{};
  // A JSON object of further columns, such as each reward's part and the row's answer.
  std::string details{};
  std::string finish_reason{};
  std::optional<int> tokens{};
  std::optional<double> advantage{};
  WIRE_FIELDS(prompt, completion, reward, conversations, details, finish_reason, tokens, advantage);
};

// Formats a group as rows of samples.jsonl.
std::string lines_of(Step step, PromptId prompt, const std::vector<ShownSample>& samples);

// The metrics and sample completions that people see of a step.
struct StepSummary {
  Metrics metrics;
  PromptId shown_prompt;
  std::vector<ShownSample> shown;
  // The returns of a control task's episodes that ended in this step's batch.
  std::vector<double> returns{};
  WIRE_FIELDS(metrics, shown_prompt, shown, returns);
};

struct StepRecord {
  Step step;
  StepSummary summary;
  std::vector<LedgerRow> rows;
  WIRE_FIELDS(step, summary, rows);
};

struct EvalRow {
  Step step;  // The step that published the evaluated weights.
  Metrics metrics;
  WIRE_FIELDS(step, metrics);
};

}  // namespace sluice
