// Implements `sluice scale` and `sluice set`, which send changes to a running trial's control
// endpoint.

#include <charconv>

#include "cli/commands/commands.h"
#include "cli/process/console.h"
#include "cli/trials/trial_claim.h"
#include "cli/trials/trial_names.h"
#include "runtime/base/errors.h"
#include "runtime/network/calls.h"

namespace sluice {
namespace {

[[noreturn]] void explain_absence(const TrialLocator& trial) {
  if (!trial.discovery.empty()) {
    throw UserError("{} lists no running trial '{}'", trial.discovery, trial.trial);
  }
  const TrialFolder folder = find_trial(trial.trial);
  if (launcher_of(folder)) {
    throw std::runtime_error(folder.name() +
                             " is not taking commands. `sluice status` says what it waits for");
  }
  throw UserError("{} is not running. `sluice resume` takes new settings and counts",
                  folder.name());
}

ExitStatus send(const TrialLocator& trial, const Change& change) {
  const std::optional<Contact> contact = find_contact(trial);
  if (!contact) explain_absence(trial);
  try {
    print(std::get<Done>(contact->ask(change, std::chrono::seconds(20))).text);
  } catch (const NoAnswer& error) {
    throw std::runtime_error(fmt::format(
        "{}{}", error.what(),
        contact->host().empty() ? ". Without cluster.listen, only the launcher's machine reaches it"
                                : ""));
  }
  return ExitStatus::kFinished;
}

}  // namespace

ExitStatus scale_command(const TrialLocator& trial, const Overrides& counts) {
  Change change;
  for (const std::string& word : counts) {
    const std::string role = word.substr(0, word.find_first_of(".="));
    if (role == "learner") {
      throw UserError("the number of learners changes only on a resume, with learner.count=N");
    }
    const std::string_view digits = std::string_view(word).substr(word.find('=') + 1);
    int count = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), count);
    const bool is_count = word.starts_with(role + "=") || word.starts_with(role + ".count=");
    if ((role != "rollout" && role != "generation") || !is_count || error != std::errc() ||
        end != digits.end() || count < 0 || count > kMaxActorsOfARole) {
      throw UserError("expected rollout=N or generation=N, from 0 to {}, not '{:.60}'",
                      kMaxActorsOfARole, word);
    }
    (role == "rollout" ? change.rollout_count : change.generation_count) = count;
  }
  return send(trial, change);
}

ExitStatus set_command(const TrialLocator& trial, const Overrides& settings) {
  return send(trial, {std::nullopt, std::nullopt, settings});
}

}  // namespace sluice
