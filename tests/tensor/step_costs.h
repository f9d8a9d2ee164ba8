#pragma once

#include <nlohmann/json.hpp>

#include "model/spec/model_spec.h"
#include "runtime/config/options.h"

// What single steps cost on the test device, in bfloat16 and with random weights. The benchmarks
// and the tests ask for these through the probe.
namespace sluice {

// Decodes `groups` of 8 samples, which have `prompt` tokens and `sampled` tokens so far, with each
// step planned ahead. Returns the `seconds` of `steps` steady steps, and on the strict device the
// counts of the last.
Json decode_step_costs(const ModelSpec& model, const Json& request);

// Returns the strict device's counts for a learner's pass over two groups.
Json learner_pass_costs(const ModelSpec& model);

}  // namespace sluice
