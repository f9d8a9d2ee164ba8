#pragma once

#include <string>
#include <variant>
#include <vector>

#include "generation/scheduler/step_plan.h"
#include "runtime/base/clock.h"
#include "runtime/wire/packet.h"
#include "transfer/jobs.h"

// The jobs that an actor gives to its generation engine, and their results. The engine is the part
// that holds the weights and does the slow work.
namespace sluice {

// Frees the cache and lets go of the weights, for the learner's turn on the same GPU.
struct SuspendJob {
  static constexpr auto kName = "suspend";
};
struct MemoryFreed {};

// Starts these steps in order, and returns the tokens of the oldest step whose tokens have not been
// returned yet. A GPU can thus run one step while the actor handles the tokens of the step before.
// Any other job drops such a step.
struct StepJob {
  static constexpr auto kName = "generate";
  std::vector<StepPlan> plans;
};

using GenerationJob = std::variant<StagedWeights, StepJob, SuspendJob>;

struct WeightsSwapped {
  PolicyVersion version;
};

struct TokensSampled {
  std::vector<SampledToken> drawn;
  // If the server records routing, the experts that each token of the batch used, layer after
  // layer.
  std::vector<ExpertId> routing{};
  Duration time{};  // How long the job took.
};

// A remote generation actor asks for these weights to be written to a folder that its SGLang server
// can load.
struct CacheOnDiskJob {
  static constexpr auto kName = "write weights";
  StagedWeights weights;
  Recovery recovery;
};

struct CachedOnDisk {
  PolicyVersion version;
  std::string folder;
};

// A control task's rollout actor asks for a batch of transitions. A held-out prompt instead plays
// one episode with the likeliest actions, and its result has no transitions.
struct PlayJob {
  static constexpr auto kName = "play";
  PromptId prompt;
  StagedWeights weights;
};
struct Collected {
  TransitionBatch transition_batch;
};

}  // namespace sluice
