#pragma once

#include "actors/protocol/status.h"
#include "runtime/config/options.h"
#include "trial/folder.h"

// What `status --json` prints, from a live trial's launcher to whoever asks.
namespace sluice {

// For the launcher. If the disk is full, the status goes stale and no more.
void publish_status(const TrialFolder& folder, const Status& status, Step last_step);

Json status_json(const TrialFolder& folder);  // Throws UserError if its files are damaged.

}  // namespace sluice
