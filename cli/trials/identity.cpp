// Implements identity.json, and the checks that a resume's settings, data and model match the
// trial's.

#include "cli/trials/identity.h"

#include <algorithm>

#include "runtime/base/checksum.h"
#include "runtime/config/config_reader.h"
#include "runtime/config/config_writer.h"
#include "runtime/os/disk.h"
#include "runtime/os/json_file.h"

namespace sluice {
namespace {

using nlohmann::json;

// Returns the settings by key. The experiment's and the trial's names are left out, so that a
// trial's folder may be renamed or copied.
json settings_of(Config config) {
  json settings = json::object();
  const OptionSet options = config.options();
  for (const Option& option : options.all()) settings[option.key] = option.write();
  settings.erase("experiment");
  settings.erase("trial");
  return settings;
}

std::string reward_fingerprint(const Inputs& inputs) {
  Checksum checksum;
  for (const auto& [file, text] : inputs.sources) checksum.add(text);
  return checksum.text();
}

bool shapes_held_out_scores(const std::string& key) {
  return key != "eval.every" && key != "eval.pass_reward" && key != "eval.pass_by" &&
         is_among(key, {"eval", "task.reward", "task.answer_field", "task.conversational",
                        "task.environment", "task.tools", "task.agent", "task.max_turns",
                        "task.gymnasium", "task.program"});
}

// Takes the fields that cannot change a score out of a list of rewards.
template <class AnyJson>
AnyJson without_limits(AnyJson rewards) {
  for (AnyJson& reward : rewards) {
    if (!reward.is_object()) continue;
    reward.erase("max_concurrent");
    reward.erase("retries");
  }
  return rewards;
}

}  // namespace

// A key that did not exist when the trial was stored counts as having had its default.
Identity::Identity(const TrialFolder& folder) : settings_(settings_of(Config())) {
  const json stored = read_object(folder.identity());
  try {
    settings_.update(stored.at("settings"));
    stored_ = {folder.base(), stored.at("data"), stored.at("model"), stored.value("started", ""),
               settings()};
    reward_ = stored.at("reward");
    teacher_ = stored.value("teacher", "");
    adapters_ = stored.value("adapters", "");
    if (stored.contains("reward_since")) reward_since_ = {count_in(stored, "reward_since")};
    launched_with_.update(stored.value("launched_with", json::object()));
    eval_revisions_ = stored.value("eval_revisions", eval_revisions_);
    eval_revision_ = stored.contains("eval_revision")
                         ? static_cast<int>(count_in(stored, "eval_revision", 1 << 20))
                         : 0;
  } catch (const json::exception& error) {
    throw UserError("{} is damaged: {:.200}", folder.identity().string(), error.what());
  }
}

void Identity::check_settings(Config config) const {
  const json settings = settings_of(config);
  const OptionSet options = config.options();
  std::string refused;
  for (const Option& option : options.all()) {
    if (option.may_change || !settings.contains(option.key)) continue;
    if (settings[option.key] == settings_.at(option.key)) continue;
    refused +=
        fmt::format("{} cannot change on a resume: the trial has {:.200}, not {:.200}.\n",
                    option.key, settings_.at(option.key).dump(), settings[option.key].dump());
  }
  if (refused.empty()) return;
  if (!config.task.traits().trains_language_model)
    throw UserError("{}Other settings need a new trial", refused);
  throw UserError(
      "{}To go on with other settings, start a new trial from the model that `sluice export` "
      "writes",
      refused);
}

void Identity::check_inputs(const Config& config, const Inputs& inputs) const {
  if (!config.task.traits().has_data_set && inputs.data_fingerprint != stored_.data_fingerprint) {
    throw UserError("{}: the environment has {}, but the trial's had {}", config.task.control_key(),
                    inputs.data_fingerprint, stored_.data_fingerprint);
  }
  if (inputs.data_fingerprint != stored_.data_fingerprint) {
    throw UserError(
        "task.data: the rows of {} are not those that the trial started with, so its place in them "
        "means nothing. Put them back, or name a copy of them with task.data=PATH{}",
        describe(config.task.data),
        is_mix(config.task.data) ? ". A mix must keep its names, its order and its weights too"
                                 : "");
  }
  if (!teacher_.empty() && !inputs.teacher_folder.empty() && inputs.teacher_fingerprint != teacher_)
    throw UserError("teacher.path: {} is not the trial's teacher", config.objective.teacher_path);
  check_model(config, inputs);
}

void Identity::check_model(const Config& config, const Inputs& inputs) const {
  if (!inputs.model_folder.empty() &&
      (inputs.model_fingerprint != stored_.model_fingerprint ||
       (!inputs.evaluates_only && inputs.adapters_fingerprint != adapters_))) {
    throw UserError("model.path: {} is not the model that the trial started from",
                    config.model.path);
  }
}

SettingTexts Identity::settings() const {
  SettingTexts texts;
  for (const auto& [key, value] : settings_.items()) texts[key] = setting_text(value);
  return texts;
}

bool Identity::has_target(std::optional<double> reward) const {
  return settings_.at("train.stop_at_reward") == (reward ? json(*reward) : json());
}

bool Identity::names_model(const std::string& path) const {
  return settings_.at("model.path") == path;
}

std::vector<std::string> Identity::changes(Config config, const Inputs& inputs) const {
  std::vector<std::string> changes;
  if (settings_.empty()) return changes;
  const json settings = settings_of(std::move(config));
  for (const auto& item : settings.items()) {
    const json& before = settings_.at(item.key());
    if (before == item.value()) continue;
    changes.push_back(
        fmt::format("{} from {} to {}", item.key(), before.dump(), item.value().dump()));
  }
  if (reward_fingerprint(inputs) != reward_)
    changes.emplace_back("the code of a reward, the filter, a tool, an environment or an agent");
  return changes;
}

// launched_with_ has the value at launch of each key that `sluice scale` or `sluice set` changed.
// The live change is kept only if the user's file still has that value.
std::vector<std::string> Identity::keep_live_changes(Config& config) {
  const json asked = settings_of(config);
  json kept = json::object();
  std::vector<std::string> overrides;
  for (const auto& [key, launched] : launched_with_.items()) {
    if (asked.value(key, json()) != launched) continue;
    kept[key] = launched;
    if (settings_.at(key) != launched) overrides.push_back(key + "=" + settings().at(key));
  }
  launched_with_ = kept;
  read_overrides(config.options(), overrides);
  return overrides;
}

// Records this launch's settings and inputs, and chooses its evaluation revision. A revision is an
// index into a list of fingerprints of whatever shapes held-out scores, so undoing a change returns
// to the earlier revision.
void Identity::note_launch(Config config, const Inputs& inputs, Step checkpoint) {
  const bool has_sliced_held_out_data = config.task.eval_split.find('[') != std::string::npos;
  Checksum scoring;
  TaskOptions task = config.task;
  task.complete_sources();
  for (DataSource& source : task.eval_data) {
    if (!source.reward.empty())
      scoring.add(without_limits(reward_option(source.reward).write()).dump());
  }
  const json before = std::exchange(settings_, settings_of(std::move(config)));
  // For a trial that has no list of revisions, these are the only available signs of a change.
  bool may_be_revised = reward_fingerprint(inputs) != reward_ || has_sliced_held_out_data;
  scoring.add(reward_fingerprint(inputs)).add(inputs.eval_fingerprint);
  for (const auto& [key, value] : settings_.items()) {
    if (shapes_held_out_scores(key))
      scoring.add((key == "task.reward" ? without_limits(value) : value).dump());
    if (value == before.value(key, value)) continue;
    launched_with_.erase(key);
    may_be_revised |=
        shapes_held_out_scores(key) || is_among(key, {"task.eval_data", "task.eval_split"});
  }
  // An empty fingerprint reserves revision 0 for such a trial's earlier scores.
  if (eval_revisions_.empty() && !before.empty() && may_be_revised) eval_revisions_.emplace_back();
  eval_revision_ = std::ranges::find(eval_revisions_, scoring.text()) - eval_revisions_.begin();
  if (eval_revision_ == std::ssize(eval_revisions_)) eval_revisions_.push_back(scoring.text());
  const bool has_new_reward = reward_fingerprint(inputs) != reward_ ||
                              without_limits(before.value("task.reward", json())) !=
                                  without_limits(settings_.at("task.reward"));
  reward_since_ = has_new_reward ? checkpoint : std::min(reward_since_, checkpoint);
  if (before.empty()) stored_.model_fingerprint = inputs.model_fingerprint;
  stored_.data_fingerprint = inputs.data_fingerprint;
  stored_.started = inputs.started;
  if (!inputs.teacher_folder.empty()) teacher_ = inputs.teacher_fingerprint;
  adapters_ = inputs.adapters_fingerprint;
  reward_ = reward_fingerprint(inputs);
}

void Identity::note_live_change(Config config) {
  const json before = std::exchange(settings_, settings_of(std::move(config)));
  for (const auto& [key, value] : before.items()) {
    if (value != settings_.at(key)) launched_with_.emplace(key, value);
  }
}

void Identity::write(const TrialFolder& folder) const {
  const json identity{{"settings", settings_},
                      {"launched_with", launched_with_},
                      {"data", stored_.data_fingerprint},
                      {"model", stored_.model_fingerprint},
                      {"started", stored_.started},
                      {"reward", reward_},
                      {"reward_since", reward_since_.value},
                      {"teacher", teacher_},
                      {"adapters", adapters_},
                      {"eval_revisions", eval_revisions_},
                      {"eval_revision", eval_revision_}};
  real_disk().replace(folder.identity(), identity.dump(2) + "\n");
}

}  // namespace sluice
