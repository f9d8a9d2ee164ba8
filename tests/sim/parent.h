#pragma once

#include <map>
#include <string>
#include <utility>

#include "actors/supervisor/processes.h"
#include "tests/sim/hosts.h"

namespace sluice::sim {

// A simulated process that starts actors on its host: the launcher or an agent.
class Parent : public Process, public Processes {
 public:
  Parent(Stage& stage, std::string relay) : stage_(stage), relay_(std::move(relay)) {}

  virtual void child_died(const ActorId& actor) = 0;
  virtual void signal() = 0;

  [[nodiscard]] std::string relay() const override { return relay_; }
  int start(const Assignment& assignment) override;
  void dismiss(const std::string& actor) override;

 protected:
  Stage& stage_;

 private:
  std::string relay_;
  // A rollout actor's worker is stored under the rollout actor's name.
  std::multimap<std::string, Process*> children_;
};

}  // namespace sluice::sim
