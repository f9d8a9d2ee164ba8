#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "actors/config/config.h"
#include "actors/config/inputs.h"
#include "trial/folder.h"

namespace sluice {

// What a trial that exists has settled for all of its launches.
struct StoredTrial {
  fs::path base;  // Where it has its model's config and tokenizer.
  std::string data_fingerprint;
  std::string model_fingerprint;
  std::string started;
  std::map<std::string, std::string> settings;  // Those of its last launch, as text.
};

// A trial's identity.json: the settings, data and model of its last launch, to which a resume is
// held. config.yaml cannot serve, since people edit it.
class Identity {
 public:
  Identity() = default;
  explicit Identity(const TrialFolder& folder);  // Throws UserError.

  // These throw UserError, by key, for a change that would corrupt the trial.
  void check_settings(Config config) const;
  void check_inputs(const Config& config, const Inputs& inputs) const;
  void check_model(const Config& config, const Inputs& inputs) const;

  [[nodiscard]] std::map<std::string, std::string> settings() const;  // As text, for people.
  [[nodiscard]] const StoredTrial& stored() const { return stored_; }
  [[nodiscard]] int eval_revision() const { return eval_revision_; }  // See trial/evaluations.h.
  [[nodiscard]] bool has_target(std::optional<double> reward) const;
  [[nodiscard]] bool names_model(const std::string& path) const;
  [[nodiscard]] std::vector<std::string> changes(Config config, const Inputs& inputs) const;

  // Gives a config that comes from the user's file what `scale` and `set` have changed, unless the
  // file has since changed that key itself. Returns those changes, as KEY=VALUE.
  std::vector<std::string> keep_live_changes(Config& config);

  void note_launch(Config config, const Inputs& inputs);
  void note_live_change(Config config);
  void write(const TrialFolder& folder) const;

 private:
  nlohmann::json settings_ = nlohmann::json::object();
  // For each key that was changed while the trial ran, the value that it had been launched with.
  nlohmann::json launched_with_ = nlohmann::json::object();
  StoredTrial stored_;
  std::string reward_;
  // For each revision, a fingerprint of all that shapes its held-out scores.
  std::vector<std::string> eval_revisions_;
  int eval_revision_ = 0;
};

}  // namespace sluice
