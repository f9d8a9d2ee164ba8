// Implements `sluice agent`, which offers this host's resources to a trial and keeps the host
// connected to that trial.

#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include "cli/commands/commands.h"
#include "cli/launcher/agent_session.h"
#include "cli/launcher/gpus.h"
#include "cli/launcher/host_facts.h"
#include "cli/process/console.h"
#include "runtime/base/errors.h"
#include "runtime/network/interfaces.h"
#include "runtime/os/machine.h"

namespace sluice {
namespace {

// The flags accept the same values as the config keys of the same name.
ResourceOptions read_offer(const AgentFlags& flags, Duration& wait) {
  Json given{{"--cpus", flags.cpus},
             {"--gpus", flags.gpus},
             {"--memory", flags.memory},
             {"--wait", flags.wait},
             {"--resources", Json::object()}};
  for (const std::string& word : flags.resources) {
    const std::size_t equals = word.find('=');
    if (equals == std::string::npos)
      throw UserError("--resources: expected name=amount, not '{:.60}'", word);
    given["--resources"][word.substr(0, equals)] = word.substr(equals + 1);
  }
  ResourceOptions offer;
  OptionSet options;
  offer.declare_offer(options, "--");
  options.add("--wait", wait, std::chrono::seconds(1), "");
  for (const Option& option : options.all()) {
    try {
      option.read({given[option.key], {}});
    } catch (const UserError& error) {
      throw UserError("{}: {}", option.key, error.what());
    }
  }
  return offer;
}

Access access_for(const Contact& contact, const std::string& chosen_ip) {
  if (contact.host().empty()) return {};
  return {chosen_ip.empty() ? own_ip_towards(contact.host()) : chosen_ip, contact.key_file};
}

// Joins the trial, and retries for up to `wait` after any error except a UserError. Such an error
// may be temporary: a restart of Redis, a network partition, or a resume.
ExitStatus serve_with_retries(const TrialLocator& trial, OfferedHost offered, const std::string& ip,
                              Duration wait, StopRequests& stop) {
  const auto now = std::chrono::steady_clock::now;
  std::string last_trouble;
  for (Instant deadline = now() + wait;; stop.pause(kTick)) {
    std::string trouble = fmt::format("{} is not running", trial.trial);
    try {
      if (const std::optional<Contact> contact = find_contact(trial)) {
        offered.host.access = access_for(*contact, ip);
        if (serve_trial(*contact, offered, stop) == NodeAgent::DisconnectReason::kDismissed) break;
        trouble = "the trial has fallen silent, so its actors here were ended";
        deadline = now() + wait;
      }
    } catch (const UserError&) {
      throw;
    } catch (const std::runtime_error& error) {
      trouble = error.what();
    }
    if (now() > deadline) {
      throw std::runtime_error(
          fmt::format("gave up after {} (--wait): {}", duration_text(wait), trouble));
    }
    if (std::exchange(last_trouble, trouble) != trouble)
      print(fmt::format("Trying again: {}.", trouble));
  }
  print("The trial has no more use for this host.");
  return stop.asked() ? ExitStatus::kSignalled : ExitStatus::kFinished;
}

}  // namespace

ExitStatus agent_command(const TrialLocator& trial, const AgentFlags& flags) try {
  const bool is_address = trial.trial.find(':') != std::string::npos && !fs::exists(trial.trial);
  if (trial.trial.empty() == trial.address.empty() || is_address) {
    throw UserError("name one trial: EXPERIMENT/TRIAL, or --join HOST:PORT --key-file FILE");
  }
  Duration wait{};
  const ResourceOptions offer = read_offer(flags, wait);
  const std::string name = flags.name.empty() ? host_name() : flags.name;
  check_host_name(name);
  const std::string ip = flags.address.empty() ? "" : own_ip(flags.address);
  spdlog::set_level(spdlog::level::warn);

  StopRequests stop;
  const gpu::Survey gpus = offer.gpus != 0 && may_have_gpus() ? survey_gpus(stop) : gpu::Survey();
  const fs::path scratch =
      flags.folder.empty() ? fs::temp_directory_path() : fs::absolute(flags.folder);
  return serve_with_retries(
      trial, {{name, capacity_here(offer, gpus)}, flags.name.empty(), scratch}, ip, wait, stop);
} catch (const Interrupted&) {
  return ExitStatus::kSignalled;
}

}  // namespace sluice
