#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "actors/config.h"
#include "actors/inputs.h"
#include "trial/folder.h"

namespace sluice {

// A trial's identity.json: the settings, data and model of its last launch, to which a resume is
// held. config.yaml cannot serve, since people edit it.
class Identity {
 public:
  Identity() = default;
  explicit Identity(const TrialFolder& folder);  // Throws UserError.

  // These throw UserError, by key, for a change that would corrupt the trial.
  void check_settings(Config config) const;
  void check_inputs(const Config& config, const Inputs& inputs) const;

  [[nodiscard]] std::map<std::string, std::string> settings() const;  // As text, for people.
  [[nodiscard]] bool has_target(std::optional<double> reward) const;
  [[nodiscard]] bool names_model(const std::string& path) const;
  [[nodiscard]] std::vector<std::string> changes(Config config, const Inputs& inputs) const;

  void write(const TrialFolder& folder, Config config, const Inputs& inputs) const;

 private:
  nlohmann::json settings_ = nlohmann::json::object();
  std::string data_;
  std::string model_;
  std::string reward_;
};

}  // namespace sluice
