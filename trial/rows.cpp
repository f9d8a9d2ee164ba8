#include "trial/rows.h"

#include <fstream>

namespace sluice {

void for_each_row(const fs::path& file,
                  const std::function<void(Step, const nlohmann::json&)>& use) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    const auto row = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (row.is_object() && row.contains("step") && row["step"].is_number_unsigned())
      use({row["step"]}, row);
  }
}

std::string text_in(const nlohmann::json& row, const char* key) {
  return row.contains(key) && row[key].is_string() ? row[key].get<std::string>() : "";
}

Metrics metrics_in(const nlohmann::json& row) {
  Metrics metrics;
  for (const auto& [name, value] : row.items()) {
    if (value.is_number() && name != "step") metrics.emplace(name, value);
  }
  return metrics;
}

}  // namespace sluice
