#include "model/spec/families/families.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "model/spec/readers/model_config.h"

namespace sluice {
namespace families {

using Reader = ModelSpec(const ModelConfig&);

struct Family {
  std::string_view model_type;
  std::string_view class_name;  // The model's class in `transformers`.
  Reader* read;
};

// Each family has a file in this folder. docs/adding-a-model.md says how to write one.
// NOLINTBEGIN(misc-use-internal-linkage): the functions are defined in those files.
Reader gemma3;
Reader gemma3_text;
Reader granite;
Reader llama;
Reader mistral;
Reader olmo2;
Reader olmo3;
Reader phi3;
Reader qwen2;
Reader qwen3;
Reader qwen3_5;
Reader qwen3_5_moe;
Reader qwen3_5_moe_text;
Reader qwen3_5_text;
Reader qwen3_moe;
Reader smollm3;
// NOLINTEND(misc-use-internal-linkage)

constexpr std::array kAll{
    Family{"gemma3", "Gemma3ForConditionalGeneration", gemma3},
    Family{"gemma3_text", "Gemma3ForCausalLM", gemma3_text},
    Family{"granite", "GraniteForCausalLM", granite},
    Family{"llama", "LlamaForCausalLM", llama},
    Family{"mistral", "MistralForCausalLM", mistral},
    Family{"olmo2", "Olmo2ForCausalLM", olmo2},
    Family{"olmo3", "Olmo3ForCausalLM", olmo3},
    Family{"phi3", "Phi3ForCausalLM", phi3},
    Family{"qwen2", "Qwen2ForCausalLM", qwen2},
    Family{"qwen3", "Qwen3ForCausalLM", qwen3},
    Family{"qwen3_5", "Qwen3_5ForConditionalGeneration", qwen3_5},
    Family{"qwen3_5_moe", "Qwen3_5MoeForConditionalGeneration", qwen3_5_moe},
    Family{"qwen3_5_moe_text", "Qwen3_5MoeForCausalLM", qwen3_5_moe_text},
    Family{"qwen3_5_text", "Qwen3_5ForCausalLM", qwen3_5_text},
    Family{"qwen3_moe", "Qwen3MoeForCausalLM", qwen3_moe},
    Family{"smollm3", "SmolLM3ForCausalLM", smollm3},
};

}  // namespace families

namespace {

void add_end_tokens(const ModelConfig& config, ModelSpec& model) {
  for (const nlohmann::json& token : config.get("eos_token_id")) {  // A JSON number yields itself.
    if (!token.is_number_integer() || token < 0 || token > 1 << 20)
      config.reject("eos_token_id", "it must be a token's id or a list of them");
    model.end_tokens.push_back(token);
  }
}

}  // namespace

std::vector<std::string_view> model_types() {
  std::vector<std::string_view> types(families::kAll.size());
  std::ranges::transform(families::kAll, types.begin(), &families::Family::model_type);
  return types;
}

ModelSpec read_model_spec(const fs::path& folder) {
  const ModelConfig config(folder / "config.json");
  const auto* const family = std::ranges::find_if(families::kAll, [&](const auto& each) {
    return config.get("model_type") == nlohmann::json(each.model_type);
  });
  if (family == families::kAll.end()) {
    config.reject("model_type",
                  fmt::format("Sluice has only {}. To add a family, see \"Adding a model\" in "
                              "docs/adding-a-model.md",
                              fmt::join(model_types(), ", ")));
  }
  config.only("architectures", nlohmann::json::array({family->class_name}));
  config.only("quantization_config", nullptr);
  // Phi's published configs still name the code that they had before `transformers` took it in.
  if (family->model_type != "phi3") config.only("auto_map", nullptr);

  ModelSpec model = family->read(config);
  add_end_tokens(config.within("text_config"), model);
  add_end_tokens(config, model);
  if (const fs::path file = folder / "generation_config.json"; fs::exists(file))
    add_end_tokens(ModelConfig(file), model);
  return model;
}

}  // namespace sluice
