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

// Starts the first learner and generation server early, so that they load LibTorch while Python
// checks the task. Starts nothing if there is no Python check, or if the actors may run on other
// hosts.
Standbys start_standbys(const Config& config, const TrialFolder& folder);

// Runs this host's actor processes, and the relay that carries their messages to other hosts.
class LocalProcesses final : public Processes {
 public:
  LocalProcesses(Config config, HostFacts host, TrialFolder folder, Standbys standbys = {});

  [[nodiscard]] std::string relay() const override { return relay_.address(); }
  void route(const Routes& routes) override { relay_.route(routes); }
  int start(const Assignment& assignment) override;
  void dismiss(const std::string& actor) override { running_.erase(actor); }

  // Returns the actors whose processes have ended. Call this after a child has ended.
  [[nodiscard]] std::vector<std::pair<ActorId, ExitInfo>> deaths();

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
