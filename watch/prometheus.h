#pragma once

#include <memory>

#include "trial/log_options.h"
#include "watch/logger.h"

namespace sluice {

// Serves the newest values at /metrics, from threads of its own. Throws if it cannot listen.
std::unique_ptr<Logger> prometheus_endpoint(const LogOptions& options, const TrialFolder& folder,
                                            Step last_step, const Say& say);

}  // namespace sluice
