// Reads and writes a trial's state.json.

#include "trial/state.h"

#include "runtime/os/json_file.h"

namespace sluice {

using nlohmann::json;

std::string_view name_of(Phase phase) {
  return enum_name(phase, {"running", "finished", "stopped", "failed"});
}

TrialState read_state(const Disk& disk, const TrialFolder& folder) {
  // The recovery number must fit in the upper half of an actor's `start`.
  constexpr std::int64_t kMaxRecoveries = 1 << 30;
  const fs::path file = folder.state();
  if (!disk.exists(file)) return {};
  const auto damaged = [&](const std::exception& error) {
    return UserError("{} is damaged: {:.200}. Remove it; the trial resumes without it",
                     file.string(), error.what());
  };
  try {
    const json state = parse_object(disk.read_all(file), "it");
    for (const Phase phase : {Phase::kRunning, Phase::kFinished, Phase::kStopped, Phase::kFailed}) {
      if (state.at("state").get<std::string>() != name_of(phase)) continue;
      return {phase,
              {count_in(state, "recovery", kMaxRecoveries)},
              {count_in(state, "steps")},
              {state.contains("checkpoint") ? count_in(state, "checkpoint") : 0},
              state.at("cause")};
    }
    throw UserError("its state is unknown");
  } catch (const UserError& error) {
    throw damaged(error);
  } catch (const json::exception& error) {
    throw damaged(error);
  }
}

void write_state(Disk& disk, const TrialFolder& folder, const TrialState& state) {
  const json object{{"state", name_of(state.phase)},
                    {"recovery", state.recovery.value},
                    {"steps", state.last_step.value},
                    {"checkpoint", state.checkpoint.value},
                    {"cause", state.cause}};
  disk.replace(folder.state(), object.dump(2, ' ', false, json::error_handler_t::replace) + "\n");
}

}  // namespace sluice
