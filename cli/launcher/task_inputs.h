#pragma once

#include "actors/config/config.h"
#include "actors/config/inputs.h"
#include "cli/process/stop_requests.h"
#include "cli/trials/identity.h"

// Finds out about a text task's prompts and model, mostly by asking the Python worker. These
// functions throw UserError or Interrupted.
namespace sluice {

// What `sluice check` has the rewards score. Unless set, it is a fixed text for the first row of
// each data set.
struct TriedSample {
  std::optional<std::string> completion;
  std::optional<std::int64_t> row;
};

// Says what a launch has to check.
struct Preparation {
  std::optional<TriedSample> tried{};
  StoredTrial trial{};  // What earlier launches have fixed. The fields are empty for a new trial.
  bool starting_model = true;  // Whether model.path is read.
  bool evaluates_only = false;
  std::optional<ServeSettings> serving{};
  fs::path folder{};   // The trial's folder, in which a copy of the starting model may be kept.
  fs::path teacher{};  // This has the teacher's tokenizer, which must be the model's.
};

// Checks the data and the reward, and measures the prompts. The result's `model_folder` has the
// model's config, but perhaps not its weights.
Inputs read_task(const Config& config, const Preparation& what, StopRequests& stop);

// Returns the folder of `path`, which is downloaded if it is a hub id.
fs::path fetch_model(const Config& config, const std::string& path, bool with_weights,
                     StopRequests& stop);

}  // namespace sluice
