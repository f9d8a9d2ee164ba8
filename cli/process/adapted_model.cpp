#include "cli/process/adapted_model.h"

#include <set>

#include "model/spec/layer_params.h"
#include "runtime/os/disk.h"
#include "runtime/os/json_file.h"

namespace sluice {

AdaptedModel AdaptedModel::read(const TrialFolder& trial) {
  const nlohmann::json stored = read_object(trial.adapted_model());
  try {
    return {
        {stored.at("rank"), stored.at("alpha"), stored.value("targets", std::set<std::string>())},
        stored.at("name"),
        trial.root() / stored.at("folder").get<std::string>(),
        stored.at("fingerprint")};
  } catch (const nlohmann::json::exception& error) {
    throw UserError("{} is damaged: {:.200}", trial.adapted_model().string(), error.what());
  }
}

// A folder within the trial is stored as a relative path, so that the trial can be moved.
void AdaptedModel::write(const TrialFolder& trial) const {
  const fs::path place =
      folder.parent_path() == trial.start() ? folder.lexically_relative(trial.root()) : folder;
  const nlohmann::json stored{{"rank", lora_config.rank},       {"alpha", lora_config.alpha},
                              {"targets", lora_config.targets}, {"name", name},
                              {"folder", place.string()},       {"fingerprint", fingerprint}};
  real_disk().replace(trial.adapted_model(), stored.dump(2) + "\n");
}

// PEFT adapts each module whose name ends with one of `target_modules`. In a mixture of experts it
// takes a bare "gate_proj" to mean the experts' matrices, so there the names keep their parents.
std::string AdaptedModel::peft_config(const ModelSpec& model) const {
  const auto is_target = [&](const std::string& module) {
    return lora_config.targets.empty() || lora_config.targets.contains(module);
  };
  std::set<std::string> modules;
  for (const LayerSpec& layer : model.layers) {
    for (const ParamSpec& param : params_of(layer, model.hidden).all) {
      if (param.kind != ParamSpec::kLinear) continue;
      for (const auto& [module, rows, sections] : param.parts) {
        if (is_target(target_name(module)))
          modules.insert(model.moe() != nullptr ? module : target_name(module));
      }
    }
  }
  nlohmann::json config{
      {"peft_type", "LORA"},   {"task_type", "CAUSAL_LM"},        {"base_model_name_or_path", name},
      {"r", lora_config.rank}, {"lora_alpha", lora_config.alpha}, {"lora_dropout", 0.0},
      {"bias", "none"},        {"target_modules", modules}};
  if (model.moe() != nullptr && is_target("experts"))
    config["target_parameters"] = {"mlp.experts.gate_up_proj", "mlp.experts.down_proj"};
  if (!model.names.untrained.empty())
    config["exclude_modules"] = R"(.*\.(vision_tower|visual)\..*)";
  return config.dump(2) + "\n";
}

}  // namespace sluice
