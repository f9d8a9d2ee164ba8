#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "actors/config/config.h"
#include "actors/config/inputs.h"
#include "runtime/config/config_writer.h"
#include "trial/folder.h"

namespace sluice {

// The facts that an existing trial carries over from its earlier launches.
struct StoredTrial {
  fs::path base;  // The folder that holds the model's config and tokenizer.
  std::string data_fingerprint;
  std::string model_fingerprint;
  std::string started;    // The time of the first launch, which chat templates print as the date.
  SettingTexts settings;  // The settings of the last launch, as text.
};

// A trial's identity.json: the settings, data and model of its last launch, against which a resume
// is checked. config.yaml cannot serve this purpose, since people edit it.
class Identity {
 public:
  Identity() = default;
  explicit Identity(const TrialFolder& folder);  // Throws UserError.

  // These checks throw a UserError that names the key if a change would corrupt the trial.
  void check_settings(Config config) const;
  void check_inputs(const Config& config, const Inputs& inputs) const;
  void check_model(const Config& config, const Inputs& inputs) const;

  // Returns the settings as text for people.
  [[nodiscard]] SettingTexts settings() const;
  [[nodiscard]] const StoredTrial& stored() const { return stored_; }
  // The revision identifies the reward and held-out data under which scores are comparable. See
  // trial/evaluations.h.
  [[nodiscard]] int eval_revision() const { return eval_revision_; }
  // Every step after this one has had the present reward.
  [[nodiscard]] Step reward_since() const { return reward_since_; }
  // These two return whether the last launch had this train.stop_at_reward, or this model.path.
  [[nodiscard]] bool has_target(std::optional<double> reward) const;
  [[nodiscard]] bool names_model(const std::string& path) const;
  // Describes, for people, how a new launch differs from the last one.
  [[nodiscard]] std::vector<std::string> changes(Config config, const Inputs& inputs) const;

  // Applies the changes made by `sluice scale` and `sluice set` to a config from the user's file,
  // except for keys that the file has since changed itself. Returns the applied changes as
  // KEY=VALUE.
  std::vector<std::string> keep_live_changes(Config& config);

  void note_launch(Config config, const Inputs& inputs, Step checkpoint);
  void note_live_change(Config config);
  void write(const TrialFolder& folder) const;

 private:
  nlohmann::json settings_ = nlohmann::json::object();
  // For each key that was changed while the trial ran, the value at launch.
  nlohmann::json launched_with_ = nlohmann::json::object();
  StoredTrial stored_;
  // These two fingerprints are empty for a trial that has never had a teacher, or starting
  // adapters.
  std::string teacher_;
  std::string adapters_;
  std::string reward_;  // A fingerprint of the user's code: rewards, filter, tools and environment.
  // For each revision, a fingerprint of everything that affects its held-out scores.
  std::vector<std::string> eval_revisions_;
  int eval_revision_ = 0;
  Step reward_since_;
};

}  // namespace sluice
