#include "model/spec/readers/model_config.h"

#include <fmt/format.h>

#include <utility>

#include "runtime/os/json_file.h"

namespace sluice {

ModelConfig::ModelConfig(json object, fs::path file)
    : object_(std::move(object)), file_(std::move(file)) {}

ModelConfig::ModelConfig(const fs::path& file) : ModelConfig(read_object(file), file) {}

ModelConfig ModelConfig::with_defaults(const json& defaults) const {
  json object = defaults;
  object.update(object_);
  return {object, file_};
}

ModelConfig ModelConfig::with(const char* key, const json& value) const {
  ModelConfig changed = *this;
  changed.object_[key] = value;
  return changed;
}

nlohmann::json ModelConfig::get(const char* key, const json& fallback) const {
  const auto found = object_.find(key);
  return found == object_.end() || found->is_null() ? fallback : *found;
}

ModelConfig ModelConfig::within(const char* key) const {
  if (!get(key, json::object()).is_object()) reject(key, "it must be an object");
  return {get(key, json::object()), file_};
}

std::int64_t ModelConfig::size(const char* key, std::int64_t most, const json& fallback) const {
  const json value = get(key, fallback);
  if (!value.is_number_integer() || value < 1 || value > most) {
    reject(key, fmt::format("it must be a whole number from 1 to {}", most));
  }
  return value;
}

double ModelConfig::positive(const char* key, const json& fallback) const {
  const json value = get(key, fallback);
  if (!value.is_number() || value <= 0) reject(key, "it must be a positive number");
  return value;
}

nlohmann::json ModelConfig::list(const char* key, std::int64_t count) const {
  if (!get(key).is_array() || std::ssize(get(key)) != count)
    reject(key, fmt::format("it must be a list of {} items", count));
  return get(key);
}

bool ModelConfig::flag(const char* key) const {
  if (!get(key, false).is_boolean()) reject(key, "it must be true or false");
  return get(key, false);
}

void ModelConfig::only(const char* key, const json& value) const {
  if (get(key, value) == value) return;
  reject(key, value.is_null() ? "Sluice does not implement it"
                              : "Sluice implements only " + value.dump());
}

void ModelConfig::reject(const char* key, std::string_view why) const {
  throw UserError("{}: {} is {:.80}, but {}", file_.string(), key,
                  get(key).is_null() ? "missing" : get(key).dump(), why);
}

}  // namespace sluice
