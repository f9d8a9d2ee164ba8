#pragma once

#include <string>
#include <variant>
#include <vector>

#include "generation/scheduler/step_plan.h"
#include "runtime/wire/packet.h"
#include "transfer/jobs.h"

// What a generation actor asks of its engine, and the results.
namespace sluice {

using GenerationJob = std::variant<StagedWeights, StepPlan>;

struct WeightsSwapped {
  PolicyVersion version;
};

struct TokensSampled {
  std::vector<SampledToken> drawn;
};

// What the front of an SGLang server asks for: these weights in a folder that the server can load.
struct CacheOnDiskJob {
  static constexpr auto kName = "write weights";
  StagedWeights weights;
  Recovery recovery;
};

struct CachedOnDisk {
  PolicyVersion version;
  std::string folder;
};

// What a control task's rollout actor asks for. A held-out prompt is one episode, of the likeliest
// actions, and its segment has no transitions.
struct PlayJob {
  static constexpr auto kName = "play";
  PromptId prompt;
  StagedWeights weights;
};
struct Played {
  TransitionBatch transition_batch;
};

}  // namespace sluice
