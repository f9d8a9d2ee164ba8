// Implements `sluice report`, which writes one HTML page about one or more trials.

#include <fcntl.h>

#include <nlohmann/json.hpp>
#include <regex>
#include <set>

#include "actors/config/config_rules.h"
#include "cli/commands/commands.h"
#include "cli/process/console.h"
#include "cli/trials/identity.h"
#include "cli/trials/status_json.h"
#include "cli/trials/trial_names.h"
#include "runtime/base/errors.h"
#include "watch/report.h"

namespace sluice {
namespace {

SettingTexts defaults_for(const SettingTexts& settings) {
  const bool is_control = settings.at("train.algorithm") == "ppo";
  Config usual = is_control ? control_defaults() : Config();
  SettingTexts defaults = to_texts(usual.options());
  if (!is_control && settings.at("train.algorithm") != "sft")
    defaults["sampling.max_new_tokens"] = "";  // It is required.
  return defaults;
}

// People pass a report on, and a reward's kwargs or an agent's command may hold a key.
SettingTexts without_secrets(SettingTexts settings) {
  static const std::regex secret(
      R"(((key|token|secret|password|passwd|authorization)(=|"[:,]"))[^"]{1,2000})",
      std::regex::icase);
  for (const char* key : {"task.reward", "task.data", "task.eval_data", "task.agent"})
    settings[key] = std::regex_replace(settings[key], secret, "$1***");
  return settings;
}

// A damaged trial is reported as "unknown", so that the other trials are still shown.
ReportedTrial with_state(const TrialFolder& folder) try {
  const Json report = status_json(folder);
  const SettingTexts settings = Identity(folder).settings();
  ReportedTrial trial{folder, report["state"],
                      report["cause"].is_null() ? "" : report["cause"].get<std::string>(),
                      without_secrets(settings), defaults_for(settings)};
  for (const Json& each : report["diagnoses"])
    trial.diagnoses.push_back({each["cause"], each["finding"], each["remedy"]});
  return trial;
} catch (const UserError& error) {
  return {folder, "unknown", error.what()};
}

}  // namespace

ExitStatus report_command(const std::vector<std::string>& names, const fs::path& file) {
  std::vector<ReportedTrial> trials;
  std::set<fs::path> seen;
  for (const std::string& name : names) {
    for (const TrialFolder& folder : find_trial_or_trials(name)) {
      if (seen.insert(fs::weakly_canonical(folder.root())).second)
        trials.push_back(with_state(folder));
    }
  }
  const std::string page = report_page(trials);
  try {
    File(file, O_WRONLY | O_CREAT | O_TRUNC).write(page);
  } catch (const std::system_error& error) {
    throw UserError("-o: {}", error.what());
  }
  print_error(fmt::format("The report is {}", normal_path(file).string()));
  return ExitStatus::kFinished;
}

}  // namespace sluice
