#include "model/options.h"

namespace sluice {

void ModelOptions::declare(OptionSet& options) {
  Option& source = options.add_text("model.path", path, "a folder or a hub id", path_or_hub_id,
                                    "A Llama, Qwen2 or Qwen3 model in Hugging Face's form.");
  source.required = true;
  source.known_as = {"model_name_or_path", "name"};
  options.add_choice("model.dtype", dtype, {"auto", "float32", "bfloat16"},
                     "For computing; master weights and moments are float32. `auto`: bfloat16 "
                     "on GPUs, and on a CPU that is faster in it.");
  options.add_choice("model.init", init, {"pretrained", "random"},
                     "`random` draws the weights from `seed`, and needs only a config.json.");
}

}  // namespace sluice
