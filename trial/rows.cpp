#include "trial/rows.h"

#include <algorithm>
#include <fstream>

#include "trial/journal.h"

namespace sluice {
namespace {

std::optional<nlohmann::json> next_row(std::istream& lines) {
  for (std::string line; std::getline(lines, line);) {
    auto row = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (row.is_object() && row.contains("step") && row["step"].is_number_unsigned()) return row;
  }
  return std::nullopt;
}

std::vector<nlohmann::json> rows_from(const fs::path& file, std::int64_t offset, std::size_t most) {
  std::ifstream lines(file);
  lines.seekg(offset);
  std::vector<nlohmann::json> rows;
  while (auto row = rows.size() < most ? next_row(lines) : std::nullopt)
    rows.push_back(std::move(*row));
  return rows;
}

// Reads ever more of the file's end, until its rows are enough or they are all the rows.
std::vector<nlohmann::json> tail(const fs::path& file, const auto& are_enough) {
  std::error_code missing;
  const auto size = static_cast<std::int64_t>(fs::file_size(file, missing));
  for (std::int64_t reach = 1 << 14;; reach *= 4) {
    std::vector rows = rows_from(file, std::max<std::int64_t>(0, size - reach), SIZE_MAX);
    if (reach >= size || are_enough(rows)) return rows;
  }
}

}  // namespace

void for_each_row(const fs::path& file,
                  const std::function<void(Step, const nlohmann::json&)>& use) {
  std::ifstream lines(file);
  while (const auto row = next_row(lines)) use({row->at("step")}, *row);
}

std::vector<nlohmann::json> rows_after(const fs::path& file, Step step, std::size_t count) {
  std::ifstream lines(file);
  std::int64_t offset = 0;
  for (std::string line; step > Step{} && std::getline(lines, line) && step_of(line) <= step;)
    offset += std::ssize(line) + 1;
  return rows_from(file, offset, count);
}

std::vector<nlohmann::json> last_rows(const fs::path& file, std::size_t count) {
  std::vector rows = tail(file, [&](const auto& found) { return found.size() >= count; });
  rows.erase(rows.begin(),
             rows.end() - std::min(std::ssize(rows), static_cast<std::ptrdiff_t>(count)));
  return rows;
}

nlohmann::json recent_row(const fs::path& file, Step step) {
  const auto reaches_step = [&](const std::vector<nlohmann::json>& found) {
    return !found.empty() && found.front().at("step") <= step.value;
  };
  for (const nlohmann::json& row : tail(file, reaches_step)) {
    if (row.at("step") == step.value) return row;
  }
  return nlohmann::json::object();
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
