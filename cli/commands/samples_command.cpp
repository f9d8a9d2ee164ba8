// Implements `sluice samples`, which shows the stored completions of one step.

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "cli/commands/commands.h"
#include "cli/process/console.h"
#include "cli/process/table.h"
#include "cli/trials/trial_names.h"
#include "runtime/base/errors.h"
#include "trial/rows.h"
#include "watch/samples.h"

namespace sluice {
namespace {

constexpr std::size_t kWidestCell = 60;

Step step_named(const std::string& name, Step last) {
  if (name == "last") return last;
  Step step;
  const char* end = name.data() + name.size();
  if (name.empty() || std::from_chars(name.data(), end, step.value).ptr != end)
    throw UserError("--step: expected a step or last, not '{:.20}'", name);
  return step;
}

SampleRows trained_samples(const TrialFolder& trial, const std::string& step) {
  const auto last = last_rows(trial.metrics(), 1);
  if (last.empty()) throw UserError("{} has not trained a step yet", trial.name());
  const Step last_step{last[0]["step"]};
  SampleRows rows = read_samples(trial.samples(), step_named(step, last_step));
  if (!rows.empty()) return rows;
  throw UserError("{} has no completions of step {}. It has trained steps 1 to {}", trial.name(),
                  step, last_step.value);
}

SampleRows held_out_samples(const TrialFolder& trial, const std::string& step) {
  const std::vector<Step> steps = steps_with_eval_samples(trial);
  if (steps.empty())
    throw UserError(
        "{} has no held-out completions, which need task.eval_data and a finished evaluation",
        trial.name());
  const Step chosen = step_named(step, steps.back());
  if (std::ranges::count(steps, chosen) > 0)
    return read_samples(trial.eval_samples(chosen), chosen);
  std::vector<std::int64_t> numbers(steps.size());
  std::ranges::transform(steps, numbers.begin(), &Step::value);
  throw UserError("--step {}: {} has the held-out completions of steps {}", step, trial.name(),
                  fmt::join(numbers, ", "));
}

bool fits_a_cell(const std::string& text) {
  return text.size() <= kWidestCell && text.find_first_of("\n\t") == std::string::npos;
}

std::string as_cell(std::string text) {
  if (text.size() > kWidestCell) text.replace(kWidestCell - 3, std::string::npos, "...");
  std::ranges::replace_if(text, [](char c) { return c == '\n' || c == '\t'; }, ' ');
  return text;
}

// Samples may differ in their labels, as when one has failed.
void print_scores(const SampleRows& group, bool with_completions) {
  Json objects = Json::array();
  TableRow labels{"sample"};
  for (const Json& sample : group) {
    Json cells{{"sample", objects.size()}, {"completion", field_text(sample, "completion")}};
    for (const auto& [label, text] : scores_of(sample)) {
      cells[label] = as_cell(text);
      if (std::ranges::count(labels, label) == 0) labels.push_back(label);
    }
    objects.push_back(std::move(cells));
  }
  if (with_completions) labels.emplace_back("completion");
  print_objects(objects, labels);
}

void print_group(const SampleRows& group) {
  const Json& first = group.front();
  print(fmt::format("=== step {}, row {}\n{}", field_text(first, "step"),
                    field_text(first, "prompt"), field_text(first, "prompt_text")));
  if (first.contains("answer")) print("--- answer\n" + field_text(first, "answer"));
  print("");
  const bool are_short = std::ranges::all_of(
      group, [](const Json& sample) { return fits_a_cell(field_text(sample, "completion")); });
  print_scores(group, are_short);
  for (std::size_t i = 0; i < group.size(); ++i) {
    if (!are_short)
      print(fmt::format("\n--- sample {}\n{}", i, field_text(group[i], "completion")));
    if (group[i].contains("error"))
      print(fmt::format("--- sample {} failed: {}", i, field_text(group[i], "error")));
  }
  print("");
}

}  // namespace

ExitStatus samples_command(const std::string& trial, const std::string& step, bool held_out,
                           bool json) {
  const SampleRows rows = (held_out ? held_out_samples : trained_samples)(find_trial(trial), step);
  if (json) {
    print_json(rows);
  } else {
    std::ranges::for_each(by_prompt(rows), print_group);
  }
  return ExitStatus::kFinished;
}

}  // namespace sluice
