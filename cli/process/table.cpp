#include "cli/process/table.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/process/console.h"

namespace sluice {

std::string cell_text(const Json& value) {
  if (value.is_null()) return "-";
  if (value.is_number_float()) return fmt::format("{:.3f}", value.get<double>());
  return value.is_string() ? value.get<std::string>() : value.dump();
}

void print_json(const Json& value) {
  print(value.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace));
}

void print_table(const std::vector<TableRow>& rows) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const TableRow& row : rows) {
    for (std::size_t i = 0; i + 1 < row.size(); ++i)
      widths[i] = std::max(widths[i], row[i].size() + 2);
  }
  for (const TableRow& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) line += fmt::format("{:<{}}", row[i], widths[i]);
    print(line);
  }
}

void print_objects(const Json& objects, const TableRow& keys) {
  std::vector<TableRow> rows{keys};
  for (const Json& object : objects) {
    TableRow& row = rows.emplace_back();
    for (const std::string& key : keys) row.push_back(cell_text(object.value(key, Json())));
  }
  print_table(rows);
}

}  // namespace sluice
