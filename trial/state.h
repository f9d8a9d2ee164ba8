#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "rollout/trajectory.h"
#include "runtime/os/disk.h"
#include "runtime/wire/packet.h"
#include "trial/folder.h"

namespace sluice {

enum class Phase : std::uint8_t { kRunning, kFinished, kStopped, kFailed };
std::string_view name_of(Phase phase);

// A trial's state.json. A launcher that is killed leaves it at kRunning.
struct TrialState {
  Phase phase = Phase::kRunning;
  Recovery recovery{};  // The highest that has been used.
  Step last_step{};
  Step checkpoint{};    // The last that was committed, by which its removal is noticed.
  std::string cause{};  // Of a failure, or of a stop that could not checkpoint.
};

TrialState read_state(const Disk& disk, const TrialFolder& folder);  // Throws UserError.
void write_state(Disk& disk, const TrialFolder& folder, const TrialState& state);

}  // namespace sluice
