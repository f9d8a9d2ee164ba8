#include "trial/records.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "runtime/config/options.h"

namespace sluice {

void Means::add(const std::string& name, double value) {
  sums_and_counts_[name].first += value;
  sums_and_counts_[name].second += 1;
}

void Means::add(const Metrics& metrics) {
  for (const auto& [name, value] : metrics) add(name, value);
}

Metrics Means::values() const {
  Metrics means;
  for (const auto& [name, totals] : sums_and_counts_) means[name] = totals.first / totals.second;
  return means;
}

std::string line_of(const Json& row) {
  return row.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n";
}

std::string line_of(Step step, const Metrics& metrics) {
  Json row{{"step", step.value}};
  for (const auto& [name, value] : metrics) {
    const bool whole = std::abs(value) < 0x1p53 && value == std::trunc(value);
    // A count is written without ".0".
    row.emplace(name, whole ? Json(static_cast<std::int64_t>(value)) : Json(value));
  }
  return line_of(row);
}

std::string lines_of(Step step, PromptId prompt, const std::vector<ShownSample>& samples) {
  const auto parsed = [](const std::string& text) {
    return Json::parse(text, nullptr, /*allow_exceptions=*/false);
  };
  std::string lines;
  for (const ShownSample& sample : samples) {
    Json row{{"step", step.value},
             {"epoch", prompt.epoch},
             {"prompt", prompt.row},
             {"prompt_text", sample.prompt},
             {"completion", sample.completion},
             {"reward", sample.reward ? Json(*sample.reward) : Json()}};
    if (sample.advantage) row["advantage"] = *sample.advantage;
    if (!sample.finish_reason.empty()) row["finish_reason"] = sample.finish_reason;
    if (sample.tokens) row["tokens"] = *sample.tokens;
    if (const Json details = parsed(sample.details); details.is_object()) row.update(details);
    if (Json branches = parsed(sample.conversations); branches.is_array())
      row["conversations"] = std::move(branches);
    lines += line_of(row);
  }
  return lines;
}

std::string_view name_of(Outcome outcome) {
  return enum_name(outcome, {"trained", "filtered", "failed"});
}

}  // namespace sluice
