#pragma once

#include "actors/protocol/status.h"
#include "runtime/config/options.h"
#include "trial/folder.h"

// These functions produce what `sluice status --json` prints. A running trial's launcher writes its
// status to a file, which any other process can read.
namespace sluice {

// The launcher calls this function. If the disk is full, the status merely goes stale.
void publish_status(const TrialFolder& folder, const Status& status, Step last_step);

Json status_json(const TrialFolder& folder);  // Throws UserError if the trial's files are damaged.

}  // namespace sluice
