#pragma once

#include <functional>
#include <nlohmann/json.hpp>

#include "runtime/os/files.h"
#include "trial/records.h"

namespace sluice {

// Reads any of a trial's .jsonl files, also while it is written. A missing file has no rows, and a
// line that is not a whole row is passed over.
void for_each_row(const fs::path& file,
                  const std::function<void(Step, const nlohmann::json&)>& use);

Metrics metrics_in(const nlohmann::json& row);                    // Its numbers, but for the step.
std::string text_in(const nlohmann::json& row, const char* key);  // Empty unless it is text.

}  // namespace sluice
