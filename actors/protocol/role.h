#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace sluice {

// What a process does in a trial. kUnknown is the role of a name that came from outside and matches
// no other role.
enum class Role : std::uint8_t {
  kAgent,
  kGeneration,
  kLearner,
  kManager,
  kRollout,
  kSupervisor,
  kWorker,
  kUnknown
};

inline constexpr std::array<std::string_view, 8> kRoleNames{
    "agent", "generation", "learner", "manager", "rollout", "supervisor", "worker", "unknown"};

inline std::string_view name_of(Role role) { return kRoleNames.at(static_cast<std::size_t>(role)); }

// An actor's name is the name of its role, followed by an index if the role has several actors, as
// in "rollout-3".
inline Role role_of(std::string_view actor) {
  const std::string_view role = actor.substr(0, actor.find('-'));
  return static_cast<Role>(std::find(kRoleNames.begin(), kRoleNames.end() - 1, role) -
                           kRoleNames.begin());
}

inline std::string actor_name(Role role, int index) {
  return std::string(name_of(role)) + "-" + std::to_string(index);
}

}  // namespace sluice
