#pragma once

#include <string>
#include <vector>

#include "runtime/config/options.h"

namespace sluice {

// Declares the config key `generation.sglang`. The option reads into `urls`, which must outlive it.
Option sglang_option(std::vector<std::string>& urls);

}  // namespace sluice
