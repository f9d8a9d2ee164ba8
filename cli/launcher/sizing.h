#pragma once

#include <ranges>

#include "actors/config/config.h"
#include "actors/config/inputs.h"
#include "actors/plan/workload.h"
#include "model/spec/model_spec.h"

namespace sluice {

// These functions settle the dtype, and what follows from the lengths of the prompts: the prompt
// limit, the number of steps and the least KV cache. Call them in this order. They throw UserError.
void settle_precision(Config& config, const Placement& placement);

void limit_prompts(const Config& config, const ModelSpec& model, const Workload* teacher,
                   Inputs& inputs);
// Checks that the experts' routing can be replayed if it is to be, and that it fits in a message.
void check_routing_replay(const Config& config, const ModelSpec& model, const Inputs& inputs);
void epochs_to_steps(GateOptions& gate, const Inputs& inputs);
// Notes the size of the KV cache, and checks that it holds one sequence.
void take_cache(const Config& config, int tokens, Inputs& inputs);

inline auto usable_prompts(const Inputs& inputs) {
  return inputs.prompt_tokens |
         std::views::filter([&](int tokens) { return tokens <= inputs.max_prompt_tokens; });
}

}  // namespace sluice
