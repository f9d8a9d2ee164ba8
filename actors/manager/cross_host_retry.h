#pragma once

#include <map>
#include <optional>
#include <string>

#include "actors/protocol/supervision.h"

namespace sluice {

// Distinguishes a bad prompt from a bad host, on which every prompt fails (for example, because a
// file is missing). Until a rollout actor has scored a group of samples, a prompt that the actor
// fails is retried by another actor, and the failure is not recorded.
class CrossHostRetry {
 public:
  void register_actor(const ActorId& rollout) { records_.try_emplace(rollout); }
  void forget(const ActorId& rollout) { records_.erase(rollout); }

  // Notes that `holder` failed the prompt, and returns whether the prompt should be retried.
  [[nodiscard]] bool failed(const ActorId& holder, PromptId prompt, const std::string& reason);
  // Notes that `holder` scored the prompt. Returns the actor that failed the prompt earlier, if
  // there is now enough evidence that the fault lies with that actor.
  [[nodiscard]] std::optional<FaultyRolloutActor> scored(const ActorId& holder, PromptId prompt);

  [[nodiscard]] bool needs_retry_elsewhere(PromptId prompt) const {
    return doubted_.contains(prompt);
  }
  [[nodiscard]] bool is_suspect(const ActorId& rollout) const;

 private:
  struct Record {
    // Whether the actor has ever scored a group.
    bool proven = false;
    bool has_failed = false;
    // The number of prompts that the actor failed and another actor then scored.
    int refuted = 0;
    [[nodiscard]] bool suspect() const { return has_failed && !proven; }
  };

  std::map<ActorId, Record> records_;
  // The prompts being retried, each with the actor that failed it.
  std::map<PromptId, FaultyRolloutActor> doubted_;
};

}  // namespace sluice
