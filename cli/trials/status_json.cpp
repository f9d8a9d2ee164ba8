// Builds a trial's status report from its stored state and, while it runs, from live/status.json.

#include "cli/trials/status_json.h"

#include <unistd.h>

#include <cmath>
#include <system_error>

#include "actors/protocol/names.h"
#include "cli/trials/identity.h"
#include "cli/trials/trial_claim.h"
#include "cli/trials/trial_names.h"
#include "runtime/os/json_file.h"
#include "runtime/os/machine.h"
#include "trial/checkpoint_store.h"
#include "trial/rows.h"
#include "trial/state.h"
#include "watch/diagnosis.h"

namespace sluice {
namespace {

double tenths(double seconds) { return std::round(seconds * 10) / 10; }

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json actor_entry(const ActorView& actor) {
  return {{"role", name_of(role_of(actor.name))}, {"name", actor.name},
          {"node", text_or_null(actor.node)},     {"pid", actor.pid ? Json(*actor.pid) : Json()},
          {"state", name_of(actor.health)},       {"restarts", actor.restarts},
          {"reason", text_or_null(actor.reason)}};
}

Json host_entry(const HostView& host) {
  return {{"name", host.name},
          {"address", text_or_null(host.address)},
          {"type", text_or_null(host.type)},
          {"state", name_of(host.health)},
          {"resources", host.resources},
          {"used", host.used}};
}

Json lease_counts(const LeaseCounts& leases) {
  Json counts;
  for (const auto& [state, count] : leases.by_state()) counts[state] = count;
  return counts;
}

Json lease_entry(const LeaseView& lease) {
  return {{"epoch", lease.prompt.epoch},          {"prompt", lease.prompt.row},
          {"state", name_of(lease.state)},        {"holder", lease.holder},
          {"server", text_or_null(lease.server)}, {"seconds", tenths(lease.seconds)}};
}

// The loss is shown only where it measures progress, which a policy gradient's does not.
void add_scores(const TrialFolder& folder, Json& report) {
  const Step step{report["version"]};
  const Json metrics = step > Step{} ? Json(recent_row(folder.metrics(), step)) : Json::object();
  report["reward"] = metrics.value("reward", Json());
  report["loss"] = metrics.contains("clipped") ? Json() : metrics.value("loss", Json());
  const auto evaluations = last_rows(folder.evaluations(), 1);
  for (const std::string key : {"step", "reward", "loss"})
    report["eval_" + key] =
        evaluations.empty() ? Json() : Json(evaluations[0].value(key, nlohmann::json()));
}

void add_diagnoses(const TrialFolder& folder, Json& report) {
  report["diagnoses"] = Json::array();
  try {
    const Identity identity(folder);
    for (const auto& [cause, finding, remedy] :
         diagnose(LearningTrend(folder, identity.reward_since()), identity.settings()))
      report["diagnoses"].push_back({{"cause", cause}, {"finding", finding}, {"remedy", remedy}});
  } catch (const UserError&) {  // NOLINT(bugprone-empty-catch)
    // The trial has no settings yet, or they are damaged, which a resume reports.
  }
}

// A launcher that is training rewrites its status every tick, so an old file means that it is
// silent. A launcher that has no actors does not rewrite the file.
void add_live_part(const TrialFolder& folder, Json& report) {
  try {
    const double age =
        in_seconds(fs::file_time_type::clock::now() - fs::last_write_time(folder.status()));
    report.update(Json::parse(read_file(folder.status(), kMaxJsonBytes)));
    if (const bool alone = report["actors"].size() == 1; alone) {
      report["waiting_seconds"] = tenths(age);
    } else if (age > 3 * in_seconds(kMaxReportAge)) {
      report.update({{"waiting_for", "the supervisor to answer"},
                     {"held_by", kSupervisor},
                     {"waiting_seconds", tenths(age)}});
      report["actors"][0]["state"] = name_of(Health::kSilent);
    }
  } catch (const std::exception&) {  // The launcher has just started, or is just ending.
    report.update(
        {{"waiting_for", "the supervisor"}, {"held_by", kSupervisor}, {"waiting_seconds", 0}});
  }
}

}  // namespace

void publish_status(const TrialFolder& folder, const Status& status, Step last_step) {
  ActorView self{kSupervisor, ::getpid(), Health::kRunning};
  self.node = status.hosts.empty() ? host_name() : status.hosts.front().name;
  Json live{{"version", status.recorded.value},
            {"steps", last_step > Step{} ? Json(last_step.value) : Json()},
            {"waiting_for", status.wait.what},
            {"held_by", status.wait.holder},
            {"waiting_seconds", tenths(status.wait.seconds)},
            {"leases", lease_counts(status.leases)},
            {"oldest_leases", Json::array()},
            {"actors", Json::array({actor_entry(self)})},
            {"hosts", Json::array()}};
  for (const HostView& host : status.hosts) live["hosts"].push_back(host_entry(host));
  for (const LeaseView& lease : status.leases.oldest)
    live["oldest_leases"].push_back(lease_entry(lease));
  for (const ActorView& actor : status.actors) live["actors"].push_back(actor_entry(actor));
  try {
    replace_file(folder.status(), line_of(live));
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
    // A full disk is reported when the journal, the trial's metrics and ledger, is next written.
  }
}

Json status_json(const TrialFolder& folder) {
  // A launcher writes its state only while it holds the lock, so the lock is tested both before and
  // after the state is read.
  std::optional<std::string> launcher = launcher_of(folder);
  if (!launcher) check_format(folder);
  TrialState state = read_state(real_disk(), folder);
  if (!launcher) launcher = launcher_of(folder);
  if (launcher) {
    state = {.last_step = state.last_step, .checkpoint = state.checkpoint};
  } else if (state.phase == Phase::kRunning) {
    state.phase = Phase::kFailed;
    state.cause = "its launcher was killed, or its machine went down";
  }
  const Step checkpoint = CheckpointStore(real_disk(), folder.checkpoints()).newest();
  Json report{{"name", folder.name()},
              {"folder", folder.root()},
              {"state", name_of(state.phase)},
              {"cause", text_or_null(state.cause)},
              {"version", (checkpoint > Step{} ? checkpoint : state.checkpoint).value},
              {"steps", state.last_step > Step{} ? Json(state.last_step.value) : Json()},
              {"checkpoint", checkpoint > Step{} ? Json(checkpoint.value) : Json()},
              {"reward", nullptr},
              {"waiting_for", nullptr},
              {"held_by", nullptr},
              {"waiting_seconds", nullptr},
              {"leases", lease_counts({})},
              {"oldest_leases", Json::array()},
              {"actors", Json::array()},
              {"hosts", Json::array()}};
  if (launcher) add_live_part(folder, report);
  add_scores(folder, report);
  add_diagnoses(folder, report);
  return report;
}

}  // namespace sluice
