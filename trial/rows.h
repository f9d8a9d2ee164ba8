#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <vector>

#include "runtime/os/files.h"
#include "trial/records.h"

namespace sluice {

// Reads any of a trial's .jsonl files, even while the file is being written. A missing file has no
// rows, and a line that is not a whole row is skipped.
void for_each_row(const fs::path& file,
                  const std::function<void(Step, const nlohmann::json&)>& use);

// Returns a file's last rows, oldest first, without reading the rest.
std::vector<nlohmann::json> last_rows(const fs::path& file, std::size_t count);
// Searches from the file's end, and returns an empty object if the step has no row.
nlohmann::json recent_row(const fs::path& file, Step step);
std::vector<nlohmann::json> rows_after(const fs::path& file, Step step, std::size_t count);

Metrics metrics_in(const nlohmann::json& row);  // Returns the row's numbers, except the step.
// Returns an empty string unless the value under `key` is text.
std::string text_in(const nlohmann::json& row, const char* key);

}  // namespace sluice
