#pragma once

#include "actors/plan/workload.h"
#include "cli/launcher/starting_point.h"
#include "cli/launcher/task_inputs.h"

namespace sluice {

// Finds a launch's starting model and its teacher, and checks them.
class Models {
 public:
  // `config` is what the user asked for. This sets its model.path to a model, and its LoRA settings
  // to those of an adapter that is trained further.
  Models(Config& config, const Preparation& what, StopRequests& stop);

  // Runs the checks that need the models' small files and the data.
  Inputs read_task();
  // Downloads the weights, checks them, and notes their folders and fingerprints.
  void read_weights(Inputs& inputs) const;
  [[nodiscard]] std::string describe() const;  // Returns lines for the console.
  // Returns the name by which an exported adapter refers to its model.
  [[nodiscard]] std::string adapted_name() const;
  // Gives the config that a trial stores the model settings that the user asked for. A trial's name
  // gets the step that was taken, so that the same config leads to the same weights again.
  void name_sources(Config& stored) const;

 private:
  void adopt_start();

  Config& config_;
  ModelOptions asked_;
  Preparation what_;
  StopRequests& stop_;
  std::optional<StartingPoint> start_;
  std::optional<StartingPoint> teacher_;
};

// Throws UserError if model.lora_targets names a module that the model lacks.
void check_lora_targets(const ModelOptions& options, const ModelSpec& model);

}  // namespace sluice
