#pragma once

#include <variant>
#include <vector>

#include "generation/step_plan.h"
#include "transfer/jobs.h"

// What a generation actor asks of its engine, and the results.
namespace sluice {

using GenerationJob = std::variant<StagedWeights, StepPlan>;

struct WeightsSwapped {
  PolicyVersion version;
};

struct TokensDrawn {
  std::vector<Drawn> drawn;
};

// What a control task's rollout actor asks for. A held-out prompt is one episode, of the likeliest
// actions, and its segment has no transitions.
struct PlayJob {
  static constexpr auto kName = "play";
  PromptId prompt;
  StagedWeights weights;
};
struct Played {
  Segment segment;
};

}  // namespace sluice
