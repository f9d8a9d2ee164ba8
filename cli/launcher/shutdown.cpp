// Implements the end of a launch: the final model, the stored state, and the closing message.

#include "cli/launcher/shutdown.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <system_error>
#include <vector>

#include "cli/process/console.h"
#include "cli/trials/export.h"
#include "cli/trials/trial_names.h"
#include "runtime/actor/trace.h"
#include "runtime/os/process.h"
#include "runtime/os/text.h"
#include "trial/state.h"

namespace sluice {
namespace {

// Writes model/ from the last checkpoint, and returns a sentence for the user about the result. A
// failure or an interruption may change `termination`.
std::string save_model(const TrialFolder& folder, const History& history, Termination& termination,
                       StopRequests& stop) {
  const Step step = history.committed();
  const bool failed = termination.ending == Ending::kFailed;
  if (step == Step{} || (failed && !history.verified())) return "No model was written.";
  std::string adapter;
  try {
    const Export checkpoint(folder, step, stop, [&] {
      if (stop.poll_at_once()) throw Interrupted(Ending::kSignalled);
    });
    if (checkpoint.has_adapter()) {
      checkpoint.write_adapter(folder.adapter());
      adapter =
          fmt::format("\nThe adapter of step {} is in {}", step.value, folder.adapter().string());
    }
    checkpoint.write_model(folder.model());
    return fmt::format("The model of step {} is in {}{}", step.value, folder.model().string(),
                       adapter);
  } catch (const Interrupted& interruption) {
    if (!failed) termination = {interruption.ending};
  } catch (const std::runtime_error& error) {
    if (failed || !history.verified())
      return fmt::format("No model was written: {}{}", error.what(), adapter);
    termination = {Ending::kFailed, error.what()};
  }
  return "No model was written." + adapter;
}

Phase phase_after(Ending ending) {
  if (ending == Ending::kFinished) return Phase::kFinished;
  return ending == Ending::kFailed ? Phase::kFailed : Phase::kStopped;
}

void record(const TrialFolder& folder, const Termination& termination) {
  TrialState state = read_state(real_disk(), folder);
  state.phase = phase_after(termination.ending);
  state.cause = termination.cause;
  try {
    write_state(real_disk(), folder, state);
  } catch (const std::system_error& error) {
    // A failure to store the state must not hide why the trial ended.
    print_error(fmt::format("warning: {}", error.what()));
  }
}

std::string how_to_go_on(const TrialFolder& folder, const History& history) {
  const bool named = folder.root() == runs_folder() / folder.name();
  const std::string command =
      "sluice resume " + shell_word(named ? folder.name() : folder.root().string());
  if (!history.verified()) return "To try again: " + command;
  const std::string unsaved =
      history.recorded() > history.committed()
          ? fmt::format("Training had reached step {}. ", history.recorded().value)
          : "";
  return fmt::format("{}To go on from step {}: {}", unsaved, history.committed().value, command);
}

std::string headline(const TrialFolder& folder, const Termination& termination, Duration taken) {
  if (termination.ending == Ending::kFinished) {
    return fmt::format("Finished in {}. ", rough_time(in_seconds(taken)));
  }
  if (termination.ending == Ending::kFailed) {
    return fmt::format("sluice: the trial failed: {}\nLogs are in {}\n", termination.cause,
                       folder.logs().string());
  }
  return fmt::format("Stopped{}{}. ",
                     termination.ending == Ending::kSignalled ? " by a signal" : "",
                     termination.cause.empty() ? "" : ", and " + termination.cause);
}

}  // namespace

void write_trace(const TrialFolder& folder) try {
  std::vector<fs::path> parts;
  for (const fs::path& log : fs::directory_iterator(folder.logs())) {
    // An actor's trace is named ACTOR.trace.log.
    if (log == folder.trace_of(log.stem().stem())) parts.push_back(log);
  }
  std::ranges::sort(parts);
  merge_traces(parts, folder.trace());
  print(fmt::format("The trace is {}. Open it in Perfetto.", folder.trace().string()));
} catch (const std::exception& error) {
  print_error(fmt::format("warning: the trace was not written: {}", error.what()));
}

Ending say_that_it_has_moved(const TrialClaim& claim, const History& history) {
  const std::string cause =
      fmt::format("its folder {} has gone while it ran", claim.folder().root().string());
  print_error("sluice: the trial failed: " + cause);
  if (const std::optional<TrialFolder> folder = claim.present_folder()) {
    record(*folder, {Ending::kFailed, cause});
    print_error(
        fmt::format("It is now {}. {}", folder->root().string(), how_to_go_on(*folder, history)));
  }
  return Ending::kFailed;
}

Ending shut_down(const TrialFolder& folder, const History& history, Termination termination,
                 Instant launched, StopRequests& stop) {
  const std::string saved = save_model(folder, history, termination, stop);
  record(folder, termination);
  std::string text =
      headline(folder, termination, std::chrono::steady_clock::now() - launched) + saved;
  if (termination.ending != Ending::kFinished) text += "\n" + how_to_go_on(folder, history);
  const bool failed = termination.ending == Ending::kFailed;
  spdlog::log(failed ? spdlog::level::err : spdlog::level::info, "{}", printable(text));
  (failed ? print_error : print)(text);
  return termination.ending;
}

}  // namespace sluice
