#include "model/spec/architecture.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <string>

#include "runtime/os/json_file.h"

namespace sluice {
namespace {

using nlohmann::json;

constexpr std::int64_t kMaxWidth = 1 << 20;
constexpr std::int64_t kMaxContext = 1 << 24;
constexpr std::int64_t kMaxLayers = 1024;
constexpr std::int64_t kMaxHeads = 1024;

// A JSON object's fields, with errors that name the file. A null field counts as absent.
class Fields {
 public:
  Fields(json object, fs::path file) : object_(std::move(object)), file_(std::move(file)) {}
  explicit Fields(const fs::path& file) : Fields(read_object(file), file) {}

  [[nodiscard]] json get(const char* key, const json& fallback = {}) const {
    const auto found = object_.find(key);
    return found == object_.end() || found->is_null() ? fallback : *found;
  }
  [[nodiscard]] Fields within(const char* key) const {
    if (!get(key, json::object()).is_object()) reject(key, "it must be an object");
    return {get(key, json::object()), file_};
  }
  [[nodiscard]] std::int64_t size(const char* key, std::int64_t most,
                                  const json& fallback = {}) const {
    const json value = get(key, fallback);
    if (!value.is_number_integer() || value < 1 || value > most) {
      reject(key, fmt::format("it must be a whole number from 1 to {}", most));
    }
    return value;
  }
  [[nodiscard]] double positive(const char* key, const json& fallback = {}) const {
    const json value = get(key, fallback);
    if (!value.is_number() || value <= 0) reject(key, "it must be a positive number");
    return value;
  }
  [[nodiscard]] bool flag(const char* key) const {
    if (!get(key, false).is_boolean()) reject(key, "it must be true or false");
    return get(key, false);
  }
  // For a field that changes the result at any other value.
  void only(const char* key, const json& value) const {
    if (get(key, value) == value) return;
    reject(key, value.is_null() ? "Sluice does not implement it"
                                : "Sluice implements only " + value.dump());
  }
  [[noreturn]] void reject(const char* key, std::string_view why) const {
    throw UserError("{}: {} is {:.80}, but {}", file_.string(), key,
                    get(key).is_null() ? "missing" : get(key).dump(), why);
  }

 private:
  json object_;
  fs::path file_;
};

void refuse_what_is_not_implemented(const Fields& config, std::string type) {
  type[0] = static_cast<char>(std::toupper(type[0]));
  config.only("architectures", json::array({type + "ForCausalLM"}));
  config.only("hidden_act", "silu");
  config.only("attention_dropout", 0);
  config.only("use_sliding_window", false);
  config.only("partial_rotary_factor", 1);
  config.only("rope_interleaved", false);
  config.only("is_causal", true);
  config.only("quantization_config", nullptr);
  config.only("auto_map", nullptr);
  for (const json& layer : config.get("layer_types")) {
    if (layer != "full_attention") config.reject("layer_types", "Sluice has only full_attention");
  }
}

// The hub spells it rope_theta and rope_scaling; transformers 5 saves rope_parameters.
void read_rope(const Fields& config, Architecture& model) {
  const Fields rope =
      config.within(config.get("rope_scaling").empty() ? "rope_parameters" : "rope_scaling");
  rope.only("partial_rotary_factor", 1);
  model.rope_theta = rope.positive("rope_theta", config.get("rope_theta", 10000));
  const char* type_key = rope.get("rope_type").is_null() ? "type" : "rope_type";
  const json type = rope.get(type_key, "default");
  if (type == "default") return;
  if (type != "llama3") rope.reject(type_key, "the only RoPE scaling in Sluice is llama3");
  model.rope_scaling = {rope.positive("factor"), rope.positive("low_freq_factor"),
                        rope.positive("high_freq_factor"),
                        rope.positive("original_max_position_embeddings", model.context)};
}

void read_end_tokens(const Fields& config, Architecture& model) {
  for (const json& token : config.get("eos_token_id")) {  // A number iterates as itself.
    if (!token.is_number_integer() || token < 0 || token > kMaxWidth) {
      config.reject("eos_token_id", "it must be a token's id or a list of them");
    }
    model.end_tokens.push_back(token);
  }
}

}  // namespace

Architecture read_architecture(const fs::path& folder) {
  const Fields config(folder / "config.json");
  const json named = config.get("model_type");
  const std::string type = named.is_string() ? named.get<std::string>() : "";
  if (std::ranges::count(kModelTypes, type) == 0) {
    config.reject("model_type", fmt::format("Sluice has only {}", fmt::join(kModelTypes, ", ")));
  }
  refuse_what_is_not_implemented(config, type);

  Architecture model;  // Defaults are those of transformers.
  const bool llama = type == "llama";
  model.vocabulary = config.size("vocab_size", kMaxWidth);
  model.context = config.size("max_position_embeddings", kMaxContext, llama ? 2048 : 32768);
  model.hidden = config.size("hidden_size", kMaxWidth);
  model.intermediate = config.size("intermediate_size", kMaxWidth);
  model.layers = static_cast<int>(config.size("num_hidden_layers", kMaxLayers));
  model.heads = config.size("num_attention_heads", kMaxHeads);
  model.kv_heads = config.size("num_key_value_heads", kMaxHeads, model.heads);
  model.head_dim =
      config.size("head_dim", kMaxHeads, type == "qwen3" ? 128 : model.hidden / model.heads);
  if (model.heads % model.kv_heads != 0) {
    config.reject("num_key_value_heads", "it must divide num_attention_heads");
  }
  if (model.head_dim % 2 != 0) config.reject("head_dim", "a head's size must be even");
  model.norm_epsilon = config.positive("rms_norm_eps", 1e-6);
  model.init_deviation = config.positive("initializer_range", 0.02);
  model.tied = config.flag("tie_word_embeddings");
  model.output_bias = type != "qwen2" && config.flag("attention_bias");
  model.qkv_bias = type == "qwen2" || model.output_bias;
  model.mlp_bias = llama && config.flag("mlp_bias");
  model.qk_norm = type == "qwen3";
  read_rope(config, model);
  if (const json padding = config.get("pad_token_id"); padding.is_number_integer())
    model.padding_token = padding.get<std::int64_t>() + (padding < 0 ? model.vocabulary : 0);
  read_end_tokens(config, model);
  if (const fs::path file = folder / "generation_config.json"; fs::exists(file)) {
    read_end_tokens(Fields(file), model);
  }
  return model;
}

}  // namespace sluice
