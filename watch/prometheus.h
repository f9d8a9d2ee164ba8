#pragma once

#include <memory>

#include "trial/log_options.h"
#include "watch/logger.h"

namespace sluice {

// Returns a logger that serves the newest metrics to Prometheus at /metrics, from its own threads.
// Throws if it cannot listen.
std::unique_ptr<Logger> prometheus_endpoint(const LogOptions& options, const TrialFolder& folder,
                                            Step last_step, const PrintFn& say);

}  // namespace sluice
