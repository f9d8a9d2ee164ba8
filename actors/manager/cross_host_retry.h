#pragma once

#include <map>
#include <optional>
#include <string>

#include "actors/protocol/supervision.h"

namespace sluice {

// Tells a prompt that fails from a host on which every prompt does, for lack of a file, say. Until
// a rollout actor has scored a group, one that it fails is tried by another and not recorded.
class CrossHostRetry {
 public:
  void enlist(const ActorId& rollout) { records_.try_emplace(rollout); }
  void forget(const ActorId& rollout) { records_.erase(rollout); }

  // Returns whether the prompt is to be tried again.
  [[nodiscard]] bool failed(const ActorId& holder, PromptId prompt, const std::string& reason);
  // Returns the actor that had failed this prompt, if this shows that the fault is its own.
  [[nodiscard]] std::optional<Unfit> scored(const ActorId& holder, PromptId prompt);

  [[nodiscard]] bool is_doubted(PromptId prompt) const { return doubted_.contains(prompt); }
  [[nodiscard]] bool is_suspect(const ActorId& rollout) const;

 private:
  struct Record {
    bool proven = false;
    bool has_failed = false;
    int refuted = 0;
    [[nodiscard]] bool suspect() const { return has_failed && !proven; }
  };

  std::map<ActorId, Record> records_;
  std::map<PromptId, Unfit> doubted_;
};

}  // namespace sluice
