// Tells a bad prompt from a bad host. A rollout actor is suspect if it has failed a prompt and has
// never scored one. A prompt that a suspect fails is retried, and counts against the suspect if
// another actor then scores it.

#include "actors/manager/cross_host_retry.h"

#include <algorithm>

namespace sluice {

bool CrossHostRetry::failed(const ActorId& holder, PromptId prompt, const std::string& reason) {
  Record& record = records_[holder];
  record.has_failed = true;
  const auto is_trusted = [](const auto& entry) { return !entry.second.suspect(); };
  // The failure stands if the actor is known to work, or if only suspects are left to retry it.
  if (record.proven || std::ranges::none_of(records_, is_trusted)) {
    doubted_.erase(prompt);
    return false;
  }
  doubted_[prompt] = {holder, reason};
  return true;
}

std::optional<FaultyRolloutActor> CrossHostRetry::scored(const ActorId& holder, PromptId prompt) {
  constexpr int kEnough = 3;  // A reward may also fail by chance.
  records_[holder].proven = true;
  const auto doubt = doubted_.extract(prompt);
  if (!doubt || !is_suspect(doubt.mapped().actor)) return std::nullopt;
  if (++records_[doubt.mapped().actor].refuted != kEnough) return std::nullopt;
  return doubt.mapped();
}

bool CrossHostRetry::is_suspect(const ActorId& rollout) const {
  const auto found = records_.find(rollout);
  return found != records_.end() && found->second.suspect();
}

}  // namespace sluice
