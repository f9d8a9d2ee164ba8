// Finds the trials, experiments and checkpoints that a user names, and suggests a name after a
// typo.

#include "cli/trials/trial_names.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <system_error>

#include "cli/process/console.h"
#include "cli/trials/identity.h"
#include "cli/trials/trial_claim.h"
#include "runtime/config/spelling.h"
#include "runtime/os/json_file.h"
#include "trial/checkpoint_store.h"
#include "trial/evaluations.h"

namespace sluice {
namespace {

// A trial whose inputs are still being checked has only its lock. A trial that has lost a file is
// still recognized, so that an error can name the missing file.
bool is_trial(const TrialFolder& folder) {
  std::error_code ignored;
  return (fs::exists(folder.format(), ignored) && fs::exists(folder.config(), ignored)) ||
         (fs::exists(folder.identity(), ignored) && fs::exists(folder.state(), ignored)) ||
         launcher_of(folder);
}

std::vector<TrialFolder> trials_in(const fs::path& experiment) {
  std::vector<TrialFolder> trials;
  std::error_code not_a_folder;
  for (const auto& trial : fs::directory_iterator(experiment, not_a_folder)) {
    if (is_trial(TrialFolder(trial))) trials.emplace_back(normal_path(trial));
  }
  std::ranges::sort(trials, {}, &TrialFolder::root);
  return trials;
}

std::vector<TrialFolder> all_trials(const fs::path& runs = runs_folder()) {
  std::vector<TrialFolder> trials;
  std::error_code not_a_folder;
  for (const auto& experiment : fs::directory_iterator(runs, not_a_folder))
    std::ranges::move(trials_in(experiment), std::back_inserter(trials));
  std::ranges::sort(trials, {}, &TrialFolder::root);
  return trials;
}

std::string experiment_of(const TrialFolder& folder) {
  return folder.root().parent_path().filename();
}

template <class Name>
[[noreturn]] void not_found(const char* what, std::string typed, Name name_of) {
  typed.resize(std::min<std::size_t>(typed.size(), 200));
  const std::vector<TrialFolder> trials = all_trials();
  const auto distance = [&](const TrialFolder& trial) {
    return std::min(edit_distance(typed, name_of(trial)),
                    edit_distance(typed, trial.root().filename().string()));
  };
  const auto nearest = std::ranges::min_element(trials, {}, distance);
  std::string hint = "`sluice list` shows what there is";
  if (trials.empty()) {
    hint = "That folder has no trials; set SLUICE_RUNS to use another";
  } else if (is_near_miss(typed, name_of(*nearest)) ||
             is_near_miss(typed, nearest->root().filename().string())) {
    hint = fmt::format("Did you mean '{}'?", name_of(*nearest));
  }
  throw UserError("there is no {} '{}' in {}. {}", what, typed, runs_folder().string(), hint);
}

// Only evaluations of the current revision (the reward, the held-out data and the sampling
// settings) are compared. The best step of each other revision is named in a warning.
std::optional<Step> best_checkpoint(const TrialFolder& folder, const std::vector<Step>& steps) {
  const int revision = Identity(folder).eval_revision();
  const Evaluations evaluations(real_disk(), folder.evaluations(), revision);
  const std::vector<Step> ranked = evaluations.ranked(steps, revision);
  for (const int other : evaluations.revisions()) {
    std::vector<Step> with_start = steps;
    with_start.emplace_back();  // This adds step 0, the starting model.
    const std::vector<Step> others = evaluations.ranked(with_start, other);
    if (other == revision || others.empty()) continue;
    print_error(
        fmt::format("warning: step {0} scored {1:.3g} before a change to the reward or the "
                    "held-out data, and is "
                    "not compared. `sluice eval --step {0}` scores it as things are now",
                    others.front().value, evaluations.reward_of(others.front())));
  }
  if (ranked.empty()) return std::nullopt;
  const Step best = ranked.front();
  if (evaluations.ranked({Step{}, best}, revision).front() == Step{} &&
      evaluations.reward_of(Step{}) > evaluations.reward_of(best)) {
    print_error(fmt::format(
        "warning: the starting model was better than every checkpoint. Its held-out reward was "
        "{:.3g}, and that of step {} is {:.3g}",
        evaluations.reward_of(Step{}), best.value, evaluations.reward_of(best)));
  }
  return best;
}

}  // namespace

fs::path runs_folder() {
  const char* chosen = std::getenv("SLUICE_RUNS");
  return fs::absolute(chosen != nullptr && *chosen != '\0' ? chosen : "runs");
}

fs::path normal_path(const fs::path& path) {
  fs::path whole;
  for (const fs::path& part : fs::absolute(path / "."))
    whole = part == ".." ? fs::weakly_canonical(whole / part) : whole / part;
  return (whole / "").lexically_normal().parent_path();
}

std::vector<TrialFolder> find_trials(const std::string& experiment) {
  std::vector<TrialFolder> trials = all_trials();
  if (experiment.empty()) return trials;
  const std::string name = experiment.substr(0, experiment.find_last_not_of('/') + 1);
  std::erase_if(trials, [&](const TrialFolder& trial) { return experiment_of(trial) != name; });
  if (trials.empty()) not_found("experiment", name, experiment_of);
  return trials;
}

TrialFolder find_trial(const std::string& name_or_folder) {
  for (const fs::path& root : {runs_folder() / name_or_folder, fs::path(name_or_folder)}) {
    if (name_or_folder.empty() || !is_trial(TrialFolder(root))) continue;
    return TrialFolder(normal_path(root));
  }
  not_found("trial", name_or_folder, [](const TrialFolder& trial) { return trial.name(); });
}

std::vector<TrialFolder> find_trial_or_trials(const std::string& name_or_folder) {
  for (const fs::path& folder : {runs_folder() / name_or_folder, fs::path(name_or_folder)}) {
    if (is_trial(TrialFolder(folder))) return {find_trial(name_or_folder)};
    for (const auto& trials : {trials_in(folder), all_trials(folder)}) {
      if (!trials.empty()) return trials;
    }
  }
  // This call throws, with a suggestion.
  if (name_or_folder.find('/') != std::string::npos) return {find_trial(name_or_folder)};
  not_found("experiment", name_or_folder, experiment_of);
}

Step find_checkpoint(const TrialFolder& folder, const std::string& wanted) {
  const std::vector<Step> steps = CheckpointStore(real_disk(), folder.checkpoints()).steps();
  if (steps.empty()) {
    throw UserError(
        "{} has no checkpoint{}", folder.name(),
        fs::exists(folder.model()) ? ". Its last model is in " + folder.model().string() : "");
  }
  if (wanted == "last") return steps.front();
  if (wanted == "best") {
    if (const auto best = best_checkpoint(folder, steps)) return *best;
  }
  std::vector<std::string> names;
  for (const Step step : steps) {
    if (names.emplace_back(std::to_string(step.value)) == wanted) return step;
  }
  throw UserError("--step {:.20}: {}. Choose last, or one of its checkpoints: {}", wanted,
                  wanted == "best" ? "no checkpoint has been evaluated (eval.every) with the "
                                     "trial's present reward and held-out data"
                                   : folder.name() + " has no such checkpoint",
                  fmt::join(names, ", "));
}

void check_format(const TrialFolder& folder) {
  const nlohmann::json format = read_object(folder.format()).value("format", nlohmann::json());
  if (format == kTrialFormat) return;
  throw UserError("{} is of format {:.20}, and this release reads format {}. Upgrade Sluice",
                  folder.root().string(), format.dump(), kTrialFormat);
}

}  // namespace sluice
