// Implements the setup that every actor process shares: its arguments, signals, log and config.

#include "cli/process/actor_host.h"

#include <fcntl.h>

#include <cstdlib>

#include "runtime/base/errors.h"
#include "runtime/os/log.h"
#include "runtime/os/signals.h"
#include "runtime/wire/serialize.h"

namespace sluice {

void exit_with(const std::exception& error) {
  spdlog::critical("{}", error.what());
  std::_Exit(dynamic_cast<const UserError*>(&error) != nullptr ? kFatalStatus : EXIT_FAILURE);
}

Inputs read_inputs(const TrialFolder& folder) {
  return from_msgpack<Inputs>(File(folder.inputs(), O_RDONLY).read_from(0));
}

// The arguments are the trial's folder, the recovery number, the start number, the GPU's index or
// "cpu", and the actor's name.
ActorHost::ActorHost(const std::vector<std::string>& arguments)
    : folder(arguments.at(0)),
      origin{{arguments.at(4), std::stoll(arguments.at(2))}, {std::stoll(arguments.at(1))}},
      name(origin.sender.name) {
  if (arguments.at(3) != "cpu") gpu = std::stoi(arguments.at(3));
  // Slurm and systemd signal every process of a job, but only the launcher may end the trial.
  block_signals({kStopSignals.begin(), kStopSignals.end()});
  block_signals({SIGXFSZ});  // With SIGXFSZ blocked, a write past a quota is an ordinary error.
  log_to(folder.log(name));
  config = load_config(folder.live_config(), {});
  inputs = read_inputs(folder);
  spdlog::info("{} of {}/{} has started", name, config.experiment, config.trial);
}

Route ActorHost::route() const {
  return {inputs.placement.transport, config.deadlines.broadcast, inputs.host.name,
          inputs.host.access};
}

ModelLimits limits_of(const ActorHost& host, const ModelSpec& model) {
  const std::vector<std::string>& stop = host.config.sampling.stop;
  return {static_cast<int>(model.vocabulary), static_cast<int>(model.context),
          stop.empty() ? nullptr : std::make_shared<StopStrings>(stop, host.inputs.token_bytes)};
}

}  // namespace sluice
