#pragma once

#include <functional>

#include "model/io/safetensors.h"
#include "trial/folder.h"

// Keeps a trial's copy of the weights that it does not train, such as a vision tower's, so that an
// export does not need the starting model. The copy's checksum is in base/, which therefore also
// says whether the trial has such weights.
namespace sluice {

// Call this once base/ exists. It stores nothing if there are no `tensors`.
void store_untrained(const TrialFolder& trial, const TensorIndex& tensors);

// Verifies and indexes the copy, if the trial has one. `meanwhile` is called often during the work.
// Throws std::runtime_error if the copy is missing or damaged.
TensorIndex read_untrained(const TrialFolder& trial, const std::function<void()>& meanwhile);

}  // namespace sluice
