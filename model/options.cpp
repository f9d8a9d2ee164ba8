#include "model/options.h"

#include "runtime/errors.h"

namespace sluice {

void ModelOptions::declare(OptionSet& options) {
  Option& source = options.add_text(
      "model.path", path, "a folder or a hub id", path_or_hub_id,
      "A Llama, Qwen2 or Qwen3 model in Hugging Face's form. A control task has none.");
  source.required = true;
  source.known_as = {"model_name_or_path", "name"};
  options.add_choice("model.dtype", dtype, {"auto", "float32", "bfloat16"},
                     "For computing; master weights and moments are float32. `auto`: bfloat16 "
                     "on GPUs, and on a CPU that is faster in it.");
  options.add_choice("model.init", init, {"pretrained", "random"},
                     "`random` draws the weights from `seed`, and needs only a config.json.");
  options
      .add("model.lora_rank", lora_rank, {1, 1024}, "null",
           "If set, only [LoRA adapters](lora.md) of this rank are trained.")
      .known_as = {"lora_r", "use_peft", "peft_config"};
  options.add("model.lora_alpha", lora_alpha, {1e-3, 1e6}, "auto",
              "Adapters are scaled by this over their rank. `auto`: the rank.");
}

void ModelOptions::check() const {
  if (lora_alpha && !lora_rank) throw UserError("model.lora_alpha needs model.lora_rank");
  if (lora_rank && init == Init::kRandom) {
    throw UserError("model.lora_rank adapts a pretrained model, but model.init is random");
  }
}

std::optional<Adaptation> ModelOptions::adaptation() const {
  if (!lora_rank) return std::nullopt;
  return Adaptation{*lora_rank, lora_alpha.value_or(*lora_rank)};
}

}  // namespace sluice
