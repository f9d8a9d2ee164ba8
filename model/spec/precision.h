#pragma once

#include "model/spec/options.h"

namespace sluice {

// It may time a few instructions, for some milliseconds.
Precision fastest_precision_on_cpu();

}  // namespace sluice
