#pragma once

#include <string>

#include "model/spec/options.h"
#include "trial/folder.h"

namespace sluice {

// A LoRA trial's adapted_model.json: all that its checkpoints lack for an export.
struct AdaptedModel {
  LoraConfig lora_config;
  std::string name;  // As model.path has it.
  fs::path folder;   // Where the latest launch found it.
  std::string fingerprint;

  static AdaptedModel read(const TrialFolder& trial);  // Throws UserError.
  void write(const TrialFolder& trial) const;
  [[nodiscard]] std::string peft_config() const;
};

}  // namespace sluice
