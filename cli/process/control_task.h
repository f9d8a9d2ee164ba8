#pragma once

#include <memory>
#include <string>

#include "actors/config/config.h"
#include "actors/config/inputs.h"
#include "cli/process/stop_requests.h"
#include "model/control/control_network.h"
#include "rollout/control/environments.h"

// From a control task's config to its environments and networks.
namespace sluice {

// Makes one environment, and tries it. Throws UserError or Interrupted.
Inputs control_inputs(const Config& config, StopRequests& stop);
std::string describe_control(const Config& config, const Inputs& inputs);  // For the console.

ControlNetwork network_of(const Config& config, const Inputs& inputs);
std::unique_ptr<Environments> make_environments(const Config& config, const Inputs& inputs,
                                                int count);

}  // namespace sluice
