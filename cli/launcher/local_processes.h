#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "actors/config/config.h"
#include "actors/config/inputs.h"
#include "actors/supervisor/processes.h"
#include "cli/process/actor_process.h"
#include "runtime/network/relay.h"

namespace sluice {

// The engines that the first token waits for, if Python is to check the task and they will be here.
Standbys start_standbys(const Config& config, const TrialFolder& folder);

// This host's actors, and the relay through which they reach the others.
class LocalProcesses final : public Processes {
 public:
  LocalProcesses(Config config, HostFacts host, TrialFolder folder, Standbys standbys = {});

  [[nodiscard]] std::string relay() const override { return relay_.address(); }
  void route(const Routes& routes) override { relay_.route(routes); }
  int start(const Assignment& assignment) override;
  void dismiss(const std::string& actor) override { running_.erase(actor); }

  [[nodiscard]] std::vector<std::pair<ActorId, Death>> deaths();  // Call it once a child has ended.

 private:
  struct Running {
    ActorId id;
    ActorProcess process;
  };

  Config config_;
  HostFacts host_;
  TrialFolder folder_;
  Relay relay_;
  Standbys standbys_;
  std::map<std::string, Running> running_;
};

}  // namespace sluice
