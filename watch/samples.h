#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <utility>
#include <vector>

#include "runtime/config/options.h"
#include "trial/folder.h"

// Reads a trial's stored completions for `sluice samples` and the report. A user may have edited
// the files, so a field of the wrong type counts as absent.
namespace sluice {

using SampleRows = std::vector<Json>;

// Returns the file's rows of one step, in the order of their prompts.
SampleRows read_samples(const fs::path& file, Step step);
std::vector<SampleRows> by_prompt(const SampleRows& rows);

// Returns the steps whose held-out completions are stored, in order.
std::vector<Step> steps_with_eval_samples(const TrialFolder& trial);

// Returns a field as text for people, or an empty string if it is absent.
std::string field_text(const Json& sample, const char* key);
// Returns what explains a sample's score, as pairs of a label and a text: its reward, advantage,
// each reward's part, why it ended, its length, and whatever the rewards logged.
std::vector<std::pair<std::string, std::string>> scores_of(const Json& sample);

}  // namespace sluice
