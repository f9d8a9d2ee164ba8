#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string_view>

#include "runtime/os/files.h"

namespace sluice {

// Reads checked fields from a model's config.json, or from an object in that file. A null field
// counts as absent. A bad field throws a UserError that names the file and the field.
class ModelConfig {
 public:
  using json = nlohmann::json;

  explicit ModelConfig(const fs::path& file);

  // Returns a copy in which each key that the file leaves out has the family's default. As in
  // `transformers`, a key that the file sets to null stays null.
  [[nodiscard]] ModelConfig with_defaults(const json& defaults) const;
  [[nodiscard]] ModelConfig with(const char* key, const json& value) const;

  [[nodiscard]] bool has(const char* key) const { return !get(key).is_null(); }
  [[nodiscard]] json get(const char* key, const json& fallback = {}) const;
  [[nodiscard]] ModelConfig within(const char* key) const;
  [[nodiscard]] std::int64_t size(const char* key, std::int64_t most,
                                  const json& fallback = {}) const;
  [[nodiscard]] double positive(const char* key, const json& fallback = {}) const;
  // Returns a list that must have exactly `count` items.
  [[nodiscard]] json list(const char* key, std::int64_t count) const;
  [[nodiscard]] bool flag(const char* key) const;  // Returns false if the field is absent.

  // Throws unless the field is absent or equals `value`. Use this for a field that changes the
  // mathematics.
  void only(const char* key, const json& value) const;
  [[noreturn]] void reject(const char* key, std::string_view why) const;

 private:
  ModelConfig(json object, fs::path file);

  json object_;
  fs::path file_;
};

}  // namespace sluice
