#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "actors/config.h"
#include "actors/inputs.h"
#include "actors/processes.h"
#include "cli/actor_process.h"
#include "runtime/network/relay.h"

namespace sluice {

// This host's actors, and the relay through which they reach the others.
class LocalProcesses final : public Processes {
 public:
  LocalProcesses(Config config, HostFacts host, TrialFolder folder);

  [[nodiscard]] std::string relay() const override { return relay_.address(); }
  void route(const Routes& routes) override { relay_.route(routes); }
  int start(const Assignment& assignment) override;
  void dismiss(const std::string& actor) override { running_.erase(actor); }

  [[nodiscard]] std::vector<std::pair<ActorId, Death>> deaths();  // Call it once a child has ended.

 private:
  struct Running {
    Running(const ActorId& actor, const Command& command, const TrialFolder& folder)
        : id(actor), process(actor.name, command, folder) {}
    ActorId id;
    ActorProcess process;
  };

  [[nodiscard]] Command command_for(Assignment assignment) const;

  Config config_;
  HostFacts host_;
  TrialFolder folder_;
  Relay relay_;
  std::map<std::string, Running> running_;
};

}  // namespace sluice
