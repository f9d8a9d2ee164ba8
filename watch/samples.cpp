#include "watch/samples.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>

#include "trial/rows.h"

namespace sluice {
namespace {

std::string value_text(const Json& value) {
  if (value.is_null()) return "none";
  if (value.is_number_float()) return fmt::format("{:.4g}", value.get<double>());
  return value.is_string() ? value.get<std::string>() : value.dump();
}

Json prompt_of(const Json& sample) { return sample.value("prompt", Json()); }

}  // namespace

// The rows are parsed here, and not by for_each_row, to keep their keys in order.
SampleRows read_samples(const fs::path& file, Step step) {
  SampleRows rows;
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (line.find(std::to_string(step.value)) > line.find(',')) continue;
    Json row = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (row.is_object() && row.value("step", Json()) == step.value) rows.push_back(std::move(row));
  }
  std::ranges::stable_sort(rows, std::less(), prompt_of);
  return rows;
}

std::vector<SampleRows> by_prompt(const SampleRows& rows) {
  std::vector<SampleRows> groups;
  for (const Json& row : rows) {
    if (groups.empty() || prompt_of(groups.back().front()) != prompt_of(row)) groups.emplace_back();
    groups.back().push_back(row);
  }
  return groups;
}

std::vector<Step> steps_with_eval_samples(const TrialFolder& trial) {
  std::vector<Step> steps;
  for_each_row(trial.evaluations(), [&](Step step, const nlohmann::json& /*row*/) {
    if (fs::exists(trial.eval_samples(step))) steps.push_back(step);
  });
  return steps;
}

std::string field_text(const Json& sample, const char* key) {
  if (!sample.contains(key)) return "";
  return sample[key].is_string() ? sample[key].get<std::string>() : sample[key].dump();
}

std::vector<std::pair<std::string, std::string>> scores_of(const Json& sample) {
  std::vector<std::pair<std::string, std::string>> scores;
  const auto add = [&](const char* key) {
    if (sample.contains(key)) scores.emplace_back(key, value_text(sample[key]));
  };
  const auto add_all = [&](const char* key, std::size_t fewest, const std::string& prefix) {
    if (!sample.contains(key) || !sample[key].is_object() || sample[key].size() < fewest) return;
    for (const auto& item : sample[key].items())
      scores.emplace_back(prefix + item.key(), value_text(item.value()));
  };
  // An example of SFT was not sampled, and lacks a reward without having failed.
  if (sample.contains("finish_reason") || !sample.value("reward", Json()).is_null()) add("reward");
  add("advantage");
  add_all("rewards", 2, "rewards/");
  add("finish_reason");
  add("tokens");
  add_all("extra", 1, "extra/");
  return scores;
}

}  // namespace sluice
