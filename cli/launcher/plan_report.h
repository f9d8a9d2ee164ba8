#pragma once

#include <string>

#include "actors/plan/remedies.h"

// Puts a memory plan into words, and into JSON.
namespace sluice {

// Returns the model's path, size and dtype, and the size of any adapters.
std::string describe_model(const Config& config, const Workload& workload);

// A plan for one config and machine, with what would help if it does not fit.
class PlanReport {
 public:
  PlanReport(const Config& asked, const Workload& workload, const Machine& machine,
             bool is_resume = false);

  [[nodiscard]] const MemoryPlan& plan() const { return plan_; }

  // Returns the lines for a launch: the choices that are not the plainest, and the total of each
  // GPU and of the host.
  [[nodiscard]] std::string summary() const;
  [[nodiscard]] std::string details() const;  // Returns every choice, and every use of memory.
  // For a plan that does not fit, this says what is too full and what would help.
  [[nodiscard]] std::string refusal() const;
  [[nodiscard]] Json json() const;

 private:
  [[nodiscard]] Json chosen() const;  // Returns the values of the keys that were `auto`.
  [[nodiscard]] std::string advice() const;
  // For a plan that fits, this lists what is risky or wasteful about it.
  [[nodiscard]] std::vector<std::string> warnings() const;

  Config asked_;
  MemoryPlan plan_;
  int gpus_;
  double checkpoint_bytes_;
  std::vector<Remedy> remedies_;
  std::optional<Machine> larger_machine_;
};

}  // namespace sluice
