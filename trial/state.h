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

// A trial's state.json. If the launcher, the process that runs the trial, is killed, the phase
// stays at kRunning.
struct TrialState {
  Phase phase = Phase::kRunning;
  // The highest recovery number used so far. Each launch and each return to a checkpoint takes a
  // new number.
  Recovery recovery{};
  Step last_step{};  // The step at which training will end.
  // The last committed checkpoint, which is recorded so that its removal is noticed.
  Step checkpoint{};
  std::string cause{};  // The cause of a failure, or of a stop that could not write a checkpoint.
};

TrialState read_state(const Disk& disk, const TrialFolder& folder);  // Throws UserError.
void write_state(Disk& disk, const TrialFolder& folder, const TrialState& state);

}  // namespace sluice
