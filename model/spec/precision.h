#pragma once

#include "model/spec/options.h"

namespace sluice {

// Returns the dtype in which this CPU runs matmuls faster. It may spend a few milliseconds timing
// instructions.
Precision fastest_precision_on_cpu();

}  // namespace sluice
