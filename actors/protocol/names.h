#pragma once

#include <string>
#include <string_view>

#include "actors/protocol/role.h"
#include "runtime/wire/packet.h"

// The names by which a trial's actors address each other.
namespace sluice {

inline constexpr auto kSupervisor = "supervisor";
inline constexpr auto kManager = "manager";
inline constexpr auto kLearner = "learner-0";  // Rank 0 speaks for all learner ranks.

inline std::string learner_name(int rank) { return actor_name(Role::kLearner, rank); }
inline std::string generation_name(int index) { return actor_name(Role::kGeneration, index); }
inline std::string rollout_name(int index) { return actor_name(Role::kRollout, index); }
inline std::string worker_of(const std::string& rollout) {
  return "worker" + rollout.substr(rollout.find('-'));
}
inline std::string rollout_of(const std::string& worker) {
  return "rollout" + worker.substr(worker.find('-'));
}
inline std::string agent_on(const std::string& host) { return "agent-" + host; }
inline std::string host_in(const std::string& agent) { return agent.substr(agent.find('-') + 1); }
inline int index_of(const std::string& name) { return std::stoi(name.substr(name.find('-') + 1)); }

// Returns whether losing this actor sends the trial back to a checkpoint.
inline bool loss_requires_recovery(std::string_view actor) {
  return role_of(actor) == Role::kLearner || actor == kManager;
}

// Returns the start number of the `count`th process that a launch starts. A start number tells
// apart processes of the same name. Recovery numbers only rise, so the result exceeds every start
// number of an earlier launch.
inline std::int64_t start_number(Recovery recovery, std::int64_t count) {
  return (recovery.value << 32) + count;
}

}  // namespace sluice
