#pragma once

#include "actors/config/inputs.h"
#include "actors/supervisor/node_agent.h"
#include "cli/process/stop_requests.h"
#include "cli/trials/contact.h"

namespace sluice {

// This host, as it offers itself to a trial.
struct Volunteer {
  HostFacts host;
  bool any_name = true;  // Until it has been given one, unless the user chose it.
  fs::path scratch;      // Under which the trial's files are kept meanwhile.
};

// Joins the trial and runs actors for it, until they part. Nothing is left behind. Throws NoAnswer
// if it did not get in, and UserError if it never will.
NodeAgent::Parting visit(const Contact& contact, Volunteer& volunteer, StopRequests& stop);

}  // namespace sluice
