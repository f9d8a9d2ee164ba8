#pragma once

#include <span>

#include "runtime/config/options.h"

namespace sluice {

// Returns what Sluice says about the keys of TRL, verl, Stable-Baselines3 and RLlib.
std::span<const ForeignKeys> foreign_keys();

}  // namespace sluice
