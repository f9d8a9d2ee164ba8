#pragma once

#include <ranges>

#include "actors/config/config.h"
#include "actors/config/inputs.h"
#include "model/spec/model_spec.h"

namespace sluice {

// These functions derive the prompt limit, the number of steps and the KV cache's size from the
// lengths of the prompts. Call them in this order. They throw UserError.

void limit_prompts(const Config& config, const ModelSpec& model, Inputs& inputs);
// Checks that the experts' routing can be replayed if it is to be, and that it fits in a message.
void check_routing_replay(const Config& config, const ModelSpec& model, const Inputs& inputs);
void epochs_to_steps(GateOptions& gate, const Inputs& inputs);
void size_cache(const Config& config, Inputs& inputs, std::int64_t tokens_that_fit);

inline auto usable_prompts(const Inputs& inputs) {
  return inputs.prompt_tokens |
         std::views::filter([&](int tokens) { return tokens <= inputs.max_prompt_tokens; });
}

}  // namespace sluice
