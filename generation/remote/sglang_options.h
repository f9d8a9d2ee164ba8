#pragma once

#include <string>
#include <vector>

#include "runtime/config/options.h"

namespace sluice {

Option sglang_option(std::vector<std::string>& urls);

}  // namespace sluice
