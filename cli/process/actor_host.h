#pragma once

#include <exception>
#include <string>
#include <vector>

#include "actors/config/config.h"
#include "actors/config/inputs.h"
#include "actors/protocol/names.h"
#include "actors/protocol/protocol.h"
#include "cli/process/actor_process.h"
#include "generation/scheduler/model_limits.h"
#include "model/spec/model_spec.h"
#include "runtime/actor/loop.h"
#include "transfer/route.h"
#include "trial/folder.h"

namespace sluice {

// Logs the error, where the parent finds it, and ends the process. The stack is not unwound, since
// another thread may be computing.
[[noreturn]] void exit_with(const std::exception& error);

Inputs read_inputs(const TrialFolder& folder);

// Loads the config and inputs that an actor's process starts from, and runs the actor's event loop.
// The process ends only by failing or by being killed.
struct ActorHost {
  // Takes the arguments that actor_command builds.
  explicit ActorHost(const std::vector<std::string>& arguments);

  // `attach` is called with the loop before the loop's first turn.
  template <class Actor, class Attach>
  [[noreturn]] void run(Actor& actor, const std::string& parent, Attach attach) const {
    Loop<Message, Actor> loop(actor, origin, folder.directory(), parent);
    try {
      if (inputs.trace) loop.trace_to(folder.trace_of(name), name);
      attach(loop);
      while (true) loop.turn();
    } catch (const std::exception& error) {
      exit_with(error);
    }
  }

  [[nodiscard]] Route route() const;

  TrialFolder folder;
  Origin origin;
  std::string name;
  std::optional<int> gpu;
  Config config;
  Inputs inputs;
};

// Returns the limits of this trial's generation servers.
ModelLimits limits_of(const ActorHost& host, const ModelSpec& model);

}  // namespace sluice
