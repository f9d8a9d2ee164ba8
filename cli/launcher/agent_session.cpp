// Implements one session of `sluice agent` with a trial: fetch the staged files, join, run the
// assigned actors, and leave.

#include "cli/launcher/agent_session.h"

#include "actors/protocol/names.h"
#include "cli/launcher/local_processes.h"
#include "cli/launcher/log_tails.h"
#include "cli/launcher/staged_files.h"
#include "cli/process/actor_host.h"
#include "cli/process/console.h"
#include "cli/trials/scratch.h"
#include "runtime/actor/loop.h"
#include "runtime/base/errors.h"
#include "runtime/network/stream_reader.h"
#include "runtime/os/disk.h"
#include "runtime/wire/buffer_pool.h"
#include "runtime/wire/serialize.h"

namespace sluice {
namespace {

constexpr Duration kAnswerTime = std::chrono::seconds(5);

StagedTrial fetch_staged_files(const Contact& contact, const HostFacts& host,
                               const TrialFolder& folder, StopRequests& stop) {
  const auto join_info = std::get<JoinInfo>(contact.ask(Hello{}, kAnswerTime));
  if (join_info.release != SLUICE_VERSION) {
    throw UserError("the trial runs Sluice {:.20}, and this is {}", join_info.release,
                    SLUICE_VERSION);
  }
  StreamReader reader({"", contact.key_file}, 6 * kAnswerTime, host_buffer);
  const auto fetch = [&](const std::string& name) {
    stop.pause({});
    const auto fetched = reader.fetch(join_info.stream, name);
    if (!fetched)
      throw UserError("the launcher can no longer read {}, which this host needs", name);
    return fetched->bytes;
  };
  return stage_files(join_info, fetch, host, folder);
}

// A refusal is retried once. The host that has this name may be an earlier session of this agent,
// whose silence the trial has not noticed yet.
Admitted join(const Contact& contact, const Join& request, StopRequests& stop) {
  try {
    return std::get<Admitted>(contact.ask(request, kAnswerTime));
  } catch (const UserError&) {
    stop.pause(2 * kMaxReportAge);
    return std::get<Admitted>(contact.ask(request, kAnswerTime));
  }
}

// Stores the host's name in the staged inputs. The name is known only after joining.
void name_host(const TrialFolder& folder, const std::string& name) {
  Inputs inputs = read_inputs(folder);
  inputs.host.name = name;
  real_disk().replace(folder.inputs(), to_msgpack(inputs));
}

NodeAgent::DisconnectReason serve(const Admitted& admitted, Duration timeout,
                                  LocalProcesses& processes, const TrialFolder& folder,
                                  LogTails& logs, StopRequests& stop) {
  const std::string& self = admitted.agent.name;
  // Until the supervisor sends the real routes, this agent needs to reach only the supervisor.
  processes.route(
      {0, {{processes.relay(), {self}}, {admitted.relay, {kSupervisor}}}, {self, kSupervisor}});
  NodeAgent agent(processes, timeout);
  Loop<Message, NodeAgent> loop(agent, {admitted.agent, {}}, folder.directory(), std::nullopt);
  Instant logs_due;
  bool leaving = false;
  loop.watch(stop.descriptor(), [&](Instant now, Outbox& out) {
    if (stop.poll()) {
      for (const auto& [actor, death] : processes.deaths()) agent.died(actor, death, out);
    }
    if (stop.asked() && !std::exchange(leaving, true)) {
      print("Leaving once its actors have finished what they hold. Ctrl-C now ends at once.");
      agent.leave();
    }
    if (now < logs_due) return;
    logs_due = now + kTick;
    for (LogText& text : logs.take()) out.send(kSupervisor, std::move(text));
  });
  while (!agent.disconnect_reason() && !stop.at_once()) loop.turn();
  return agent.disconnect_reason().value_or(NodeAgent::DisconnectReason::kDismissed);
}

}  // namespace

NodeAgent::DisconnectReason serve_trial(const Contact& contact, OfferedHost& offered,
                                        StopRequests& stop) {
  const Scratch scratch(offered.scratch);
  const TrialFolder folder{scratch.path()};
  const auto [config, host] = fetch_staged_files(contact, offered.host, folder, stop);
  LogTails logs(folder.logs());
  Admitted admitted;
  NodeAgent::DisconnectReason disconnect_reason{};
  {
    const OrphanReaper reaper;
    LocalProcesses processes(config, host, folder);
    admitted = join(contact, {host.name, offered.any_name, processes.relay(), host.capacity}, stop);
    // If the agent has to join again, it asks for the name that it was given.
    offered.host.name = host_in(admitted.agent.name);
    offered.any_name = false;
    name_host(folder, offered.host.name);
    print(fmt::format("Joined {}/{} as {}, with {}.", config.experiment, config.trial,
                      offered.host.name, host.capacity.amounts.text()));
    disconnect_reason = serve(admitted, config.deadlines.heartbeat, processes, folder, logs, stop);
    if (disconnect_reason == NodeAgent::DisconnectReason::kNeverReached) {
      throw NoAnswer(
          fmt::format("the launcher let this host in, but its messages do not arrive at {}. Check "
                      "firewalls and --address",
                      processes.relay()));
    }
  }
  if (disconnect_reason == NodeAgent::DisconnectReason::kCutOff) return disconnect_reason;
  const Leave leave{admitted.agent, logs.take()};
  // The files are removed first, since whoever started this process may kill it once it has left.
  scratch.clear();
  try {
    static_cast<void>(contact.ask(leave, kMaxReportAge));
  } catch (const NoAnswer&) {  // NOLINT(bugprone-empty-catch)
    // The launcher will notice from this agent's silence that it has left.
  }
  return disconnect_reason;
}

}  // namespace sluice
