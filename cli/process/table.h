#pragma once

#include <string>
#include <vector>

#include "runtime/config/options.h"

// Prints the results of commands, as tables or as JSON.
namespace sluice {

using TableRow = std::vector<std::string>;

std::string cell_text(const Json& value);
void print_table(const std::vector<TableRow>& rows);
// Prints a table with a row for each object and a column for each key.
void print_objects(const Json& objects, const TableRow& keys);
void print_json(const Json& value);

}  // namespace sluice
