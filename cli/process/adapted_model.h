#pragma once

#include <string>

#include "model/spec/model_spec.h"
#include "model/spec/options.h"
#include "trial/folder.h"

namespace sluice {

// A LoRA trial's adapted_model.json, which describes the adapters and the starting model that they
// apply to. An export needs this file, because the trial's checkpoints hold only the adapters.
struct AdaptedModel {
  LoraConfig lora_config;
  std::string name;  // The starting model's name, as model.path gives it.
  fs::path folder;   // The folder in which the latest launch found the starting model.
  std::string fingerprint;

  static AdaptedModel read(const TrialFolder& trial);  // Throws UserError.
  void write(const TrialFolder& trial) const;
  [[nodiscard]] std::string peft_config(const ModelSpec& model) const;
};

}  // namespace sluice
