#include "cli/identity.h"

#include "runtime/checksum.h"
#include "runtime/disk.h"
#include "runtime/json_file.h"

namespace sluice {
namespace {

using nlohmann::json;

// By key. The names are left out, so that a trial's folder may be renamed or copied.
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

}  // namespace

// A key that is newer than the trial had its default.
Identity::Identity(const TrialFolder& folder) : settings_(settings_of(Config())) {
  const json stored = read_object(folder.identity());
  try {
    settings_.update(stored.at("settings"));
    data_ = stored.at("data");
    model_ = stored.at("model");
    reward_ = stored.at("reward");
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
  if (config.task.is_control()) throw UserError("{}Other settings need a new trial", refused);
  throw UserError(
      "{}To go on with other settings, start a new trial from the model that `sluice export` "
      "writes",
      refused);
}

void Identity::check_inputs(const Config& config, const Inputs& inputs) const {
  if (config.task.is_control() && inputs.data_fingerprint != data_) {
    throw UserError("{}: the environment has {}, but the trial's had {}", config.task.control_key(),
                    inputs.data_fingerprint, data_);
  }
  if (inputs.data_fingerprint != data_) {
    throw UserError(
        "task.data: the rows of {} are not those that the trial started with, so its place in them "
        "means nothing. Put them back, or name a copy of them with task.data=PATH",
        config.task.data);
  }
  if (!inputs.model_folder.empty() && inputs.model_fingerprint != model_) {
    throw UserError("model.path: {} is not the model that the trial started from",
                    config.model.path);
  }
}

std::map<std::string, std::string> Identity::settings() const {
  std::map<std::string, std::string> texts;
  for (const auto& [key, value] : settings_.items()) {
    std::string& text = texts[key];
    if (!value.empty()) text = value.is_string() ? value.get<std::string>() : value.dump();
  }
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
    changes.emplace_back("the code of a reward or the filter, or of a tool or an environment");
  return changes;
}

void Identity::write(const TrialFolder& folder, Config config, const Inputs& inputs) const {
  const json identity{{"settings", settings_of(std::move(config))},
                      {"data", inputs.data_fingerprint},
                      {"model", model_.empty() ? inputs.model_fingerprint : model_},
                      {"reward", reward_fingerprint(inputs)}};
  real_disk().replace(folder.identity(), identity.dump(2) + "\n");
}

}  // namespace sluice
