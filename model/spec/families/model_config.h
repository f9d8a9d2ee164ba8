#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string_view>

#include "runtime/os/files.h"

namespace sluice {

// A model's config.json, or an object in it. A null field counts as absent. Each method throws a
// UserError that names the file and the field.
class ModelConfig {
 public:
  using json = nlohmann::json;

  explicit ModelConfig(const fs::path& file);

  [[nodiscard]] json get(const char* key, const json& fallback = {}) const;
  [[nodiscard]] ModelConfig within(const char* key) const;
  [[nodiscard]] std::int64_t size(const char* key, std::int64_t most,
                                  const json& fallback = {}) const;
  [[nodiscard]] double positive(const char* key, const json& fallback = {}) const;
  [[nodiscard]] bool flag(const char* key) const;  // False if it is absent.

  // Refuses any other value of a field that changes the mathematics.
  void only(const char* key, const json& value) const;
  [[noreturn]] void reject(const char* key, std::string_view why) const;

 private:
  ModelConfig(json object, fs::path file);

  json object_;
  fs::path file_;
};

}  // namespace sluice
