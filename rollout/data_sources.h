#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rollout/reward_options.h"

namespace sluice {

// One data set of task.data or task.eval_data. An empty member leaves the choice to the task's key
// of that meaning.
struct DataSource {
  std::string path;
  std::string name{};
  std::optional<double> weight{};
  std::vector<WeightedReward> reward{};
  std::string config{};
  std::string split{};
  std::string prompt_field{};
  std::string answer_field{};
  std::string completion_field{};
};
using DataSources = std::vector<DataSource>;

// A lone path is written as text, and anything else as a list of maps.
Option data_option(std::string key, DataSources& sources, std::string help);

// Returns whether the sources are more than a lone path. Only then do they have names.
bool is_mix(const DataSources& sources);
// Returns the name that was given, or else the last part of the path without its extensions.
std::string name_of(const DataSource& source);
std::string describe(const DataSources& sources);
// Throws UserError for names or weights that do not go together.
void check_sources(const char* key, const DataSources& sources);

}  // namespace sluice
