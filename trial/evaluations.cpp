// Records and ranks the held-out scores in eval.jsonl. A change to the reward or the held-out data
// begins a new revision, and scores are compared only within one revision.

#include "trial/evaluations.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <sstream>
#include <tuple>
#include <utility>

#include "trial/journal.h"

namespace sluice {

std::optional<Evaluations::HeldOutScore> Evaluations::score_of(const std::string& line) try {
  const auto row = nlohmann::json::parse(line);
  const double reward =
      row.contains("reward") ? row.at("reward").get<double>() : -row.at("loss").get<double>();
  return HeldOutScore{reward, row.value("lowest_reward", reward),
                      row.at("failed_samples").get<double>() / row.at("samples").get<double>(),
                      row.value("revision", 0)};
} catch (const nlohmann::json::exception&) {
  return std::nullopt;
}

Evaluations::Evaluations(Disk& disk, fs::path file, int revision)
    : disk_(disk), file_(std::move(file)), revision_(revision) {
  if (disk_.exists(file_)) read_up_to({INT64_MAX});
}

void Evaluations::rewind(Step step) {
  if (!disk_.exists(file_)) return;
  disk_.truncate(file_, read_up_to(step));
  disk_.sync(file_);
}

EvalRow Evaluations::record(EvalRow row) {
  if (revision_ > 0) row.metrics["revision"] = revision_;
  const std::string line = line_of(row.step, row.metrics);
  disk_.append(file_, line);
  disk_.sync(file_);
  disk_.sync(file_.parent_path());
  scores_[row.step] = score_of(line);
  return row;
}

// Returns the steps best first, and the earlier step in a tie. A policy must gain nothing by
// failing, so a failed sample counts as the lowest reward seen, or as 0 if that is lower. Steps at
// which over a tenth of the samples failed come last.
std::vector<Step> Evaluations::ranked(std::vector<Step> steps, int revision) const {
  const auto counts = [&](const std::optional<HeldOutScore>& score) {
    return score && score->revision == revision;
  };
  std::erase_if(steps, [&](Step step) { return !has(step) || !counts(scores_.at(step)); });
  double floor = 0;
  for (const auto& [step, score] : scores_) {
    if (counts(score)) floor = std::min(floor, score.value_or(HeldOutScore()).lowest_reward);
  }
  std::ranges::sort(steps, std::greater(), [&](Step step) {
    const HeldOutScore score = scores_.at(step).value_or(HeldOutScore());
    return std::tuple(score.failed_share <= 0.1, std::lerp(score.reward, floor, score.failed_share),
                      -step.value);
  });
  return steps;
}

std::set<int> Evaluations::revisions() const {
  std::set<int> all;
  for (const auto& [step, score] : scores_) {
    if (score) all.insert(score->revision);
  }
  return all;
}

double Evaluations::reward_of(Step step) const {
  return scores_.at(step).value_or(HeldOutScore()).reward;
}

std::int64_t Evaluations::read_up_to(Step last) {
  scores_.clear();
  std::int64_t length = 0;
  std::istringstream text(disk_.read_all(file_));
  // A last line without a newline was only partly written, and is left out.
  for (std::string line; std::getline(text, line) && !text.eof() && step_of(line) <= last;) {
    length += std::ssize(line) + 1;
    if (nlohmann::json::accept(line)) scores_[step_of(line)] = score_of(line);
  }
  return length;
}

}  // namespace sluice
