#pragma once

#include <memory>
#include <string>

#include "actors/config/config.h"
#include "actors/config/inputs.h"
#include "cli/process/stop_requests.h"
#include "model/control/control_network.h"
#include "rollout/control/environments.h"

// These functions build the environments and networks of a control task, which is a task without a
// language model, such as CartPole.
namespace sluice {

// Finds the task's observation and action spaces, by trying one environment unless the task is
// built in. Throws UserError or Interrupted.
Inputs control_inputs(const Config& config, StopRequests& stop);
// Returns a summary of the task for the console.
std::string describe_control(const Config& config, const Inputs& inputs);

ControlNetwork network_of(const Config& config, const Inputs& inputs);
std::unique_ptr<Environments> make_environments(const Config& config, const Inputs& inputs,
                                                int count);

}  // namespace sluice
