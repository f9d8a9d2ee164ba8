#pragma once

#include "actors/config/inputs.h"
#include "actors/supervisor/node_agent.h"
#include "cli/process/stop_requests.h"
#include "cli/trials/contact.h"

namespace sluice {

// This host, as `sluice agent` offers it to a trial.
struct OfferedHost {
  HostFacts host;
  // Whether the trial may choose another name. It is false if the user chose the name, and once the
  // host has joined.
  bool any_name = true;
  fs::path scratch;  // The folder under which copies of the trial's files are kept.
};

// Joins the trial and runs actors for it until the session ends, leaving no process or file behind.
// Throws NoAnswer if joining failed for now, and UserError if it can never succeed.
NodeAgent::DisconnectReason serve_trial(const Contact& contact, OfferedHost& offered,
                                        StopRequests& stop);

}  // namespace sluice
