#include "cli/process/adapted_model.h"

#include "runtime/os/disk.h"
#include "runtime/os/json_file.h"

namespace sluice {

AdaptedModel AdaptedModel::read(const TrialFolder& trial) {
  const nlohmann::json stored = read_object(trial.adapted_model());
  try {
    return {{stored.at("rank"), stored.at("alpha")},
            stored.at("name"),
            stored.at("folder").get<std::string>(),
            stored.at("fingerprint")};
  } catch (const nlohmann::json::exception& error) {
    throw UserError("{} is damaged: {:.200}", trial.adapted_model().string(), error.what());
  }
}

void AdaptedModel::write(const TrialFolder& trial) const {
  const nlohmann::json stored{{"rank", lora_config.rank},
                              {"alpha", lora_config.alpha},
                              {"name", name},
                              {"folder", folder.string()},
                              {"fingerprint", fingerprint}};
  real_disk().replace(trial.adapted_model(), stored.dump(2) + "\n");
}

std::string AdaptedModel::peft_config() const {
  const nlohmann::json config{
      {"peft_type", "LORA"},
      {"task_type", "CAUSAL_LM"},
      {"base_model_name_or_path", name},
      {"r", lora_config.rank},
      {"lora_alpha", lora_config.alpha},
      {"lora_dropout", 0.0},
      {"bias", "none"},
      {"target_modules",
       {"q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"}}};
  return config.dump(2) + "\n";
}

}  // namespace sluice
