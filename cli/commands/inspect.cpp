// Implements `sluice list`, `status` and `stop`, which work through a trial's files, from outside
// the process that runs the trial.

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>
#include <thread>

#include "cli/commands/commands.h"
#include "cli/process/console.h"
#include "cli/process/table.h"
#include "cli/trials/status_json.h"
#include "cli/trials/trial_claim.h"
#include "cli/trials/trial_names.h"

namespace sluice {
namespace {

std::string waiting_for(const Json& report) {
  return describe(Wait{report["waiting_for"], report["held_by"], report["waiting_seconds"]});
}

void print_hosts(const Json& hosts) {
  std::vector<TableRow> rows{{"host", "address", "type", "state", "in use"}};
  for (const Json& host : hosts) {
    TableRow parts;
    for (const auto& [name, total] : host["resources"].items()) {
      parts.push_back(fmt::format("{} {}/{}", name,
                                  amount_text(name, host["used"].value(name, 0.0)),
                                  amount_text(name, total)));
    }
    rows.push_back({cell_text(host["name"]), cell_text(host["address"]), cell_text(host["type"]),
                    cell_text(host["state"]), fmt::to_string(fmt::join(parts, ", "))});
  }
  print("");
  print_table(rows);
}

void print_report(const Json& report) {
  std::vector<TableRow> rows{
      {"trial", cell_text(report["folder"])},
      {"state", cell_text(report["state"])},
      {"step", fmt::format("{} of {}", cell_text(report["version"]), cell_text(report["steps"]))},
      {"checkpoint", cell_text(report["checkpoint"])}};
  if (!report["loss"].is_null()) rows.push_back({"loss", cell_text(report["loss"])});
  if (report["loss"].is_null() || !report["reward"].is_null())
    rows.push_back({"reward", cell_text(report["reward"])});
  for (const std::string score : {"reward", "loss"}) {
    if (report["eval_" + score].is_null()) continue;
    rows.push_back(
        {"held out", fmt::format("{} {} at step {}", score, cell_text(report["eval_" + score]),
                                 cell_text(report["eval_step"]))});
  }
  for (const Json& diagnosis : report["diagnoses"]) {
    rows.push_back({"diagnosis", diagnosis["finding"]});
    rows.push_back({"", diagnosis["remedy"]});
  }
  std::istringstream cause(report["cause"].is_null() ? "" : cell_text(report["cause"]));
  const char* label = "cause";
  for (std::string line; std::getline(cause, line); label = "") rows.push_back({label, line});
  if (report["state"] != "running") return print_table(rows);

  TableRow counts;
  for (const auto& item : report["leases"].items()) {
    counts.push_back(fmt::format("{} {}", item.value().dump(), item.key()));
  }
  rows.push_back({"waiting for", waiting_for(report)});
  rows.push_back({"leases", fmt::to_string(fmt::join(counts, ", "))});
  for (const Json& lease : report["oldest_leases"]) {
    const std::string where = lease["server"].is_null()
                                  ? "being scored"
                                  : cell_text(lease["state"]) + " on " + cell_text(lease["server"]);
    rows.push_back(
        {"", fmt::format("row {}: {}, held by {} for {}", cell_text(lease["prompt"]), where,
                         cell_text(lease["holder"]), rough_time(lease["seconds"]))});
  }
  print_table(rows);
  print("");
  print_objects(report["actors"], {"name", "node", "pid", "state", "restarts"});
  std::set<std::string> reasons;
  for (const Json& actor : report["actors"]) {
    const Json reason = actor.value("reason", Json());
    if (reason.is_null() || !reasons.insert(reason).second) continue;
    print(fmt::format("{} waits for a host. {}.", cell_text(actor["name"]), cell_text(reason)));
  }
  if (!report["hosts"].empty()) print_hosts(report["hosts"]);
}

TableRow columns_for(const Json& reports) {
  TableRow columns{"name", "state", "version", "steps", "reward"};
  for (const char* key : {"eval_reward", "loss", "eval_loss"}) {
    const auto has_it = [&](const Json& report) { return !report.value(key, Json()).is_null(); };
    if (std::ranges::any_of(reports, has_it)) columns.emplace_back(key);
  }
  return columns;
}

}  // namespace

ExitStatus list_command(const std::string& experiment, bool json) {
  Json reports = Json::array();
  for (const TrialFolder& trial : find_trials(experiment)) {
    try {
      reports.push_back(status_json(trial));
    } catch (const std::runtime_error& error) {
      reports.push_back({{"name", trial.name()}, {"state", "failed"}, {"cause", error.what()}});
    }
  }
  if (json) {
    print_json(reports);
  } else if (reports.empty()) {
    print(fmt::format("There are no trials in {}", runs_folder().string()));
  } else {
    print_objects(reports, columns_for(reports));
  }
  return ExitStatus::kFinished;
}

ExitStatus status_command(const std::string& trial, bool json) {
  (json ? print_json : print_report)(status_json(find_trial(trial)));
  return ExitStatus::kFinished;
}

// The stop request is a file, so that the command works from any host that sees the trial's folder.
ExitStatus stop_command(const std::string& trial) {
  constexpr int kTicksPerLine = 40;
  const TrialFolder folder = find_trial(trial);
  const std::optional<std::string> launcher = launcher_of(folder);
  if (!launcher) {
    print(fmt::format("{} is not running: it has {}.", folder.name(),
                      cell_text(status_json(folder)["state"])));
    return ExitStatus::kFinished;
  }
  for (int tick = 1; launcher_of(folder) == launcher; ++tick) {
    // The file is created on every pass, since a launcher that is just starting clears live/.
    if (fs::exists(folder.live())) File(folder.stop_request(), O_WRONLY | O_CREAT);
    std::this_thread::sleep_for(kTick);
    if (tick % kTicksPerLine != 0) continue;
    const Json report = status_json(folder);
    if (report["state"] != "running") continue;
    print("waiting for " + waiting_for(report));
    if (report["held_by"] == "supervisor" &&
        report["waiting_seconds"] > in_seconds(Deadlines().startup)) {
      throw std::runtime_error(*launcher + " does not answer. It will stop if it wakes");
    }
  }
  if (!fs::exists(folder.config())) {
    print(folder.name() + " was stopped before training began.");
    return ExitStatus::kFinished;
  }
  const Json report = status_json(folder);
  print_report(report);
  return report["state"] == "failed" ? ExitStatus::kFailed : ExitStatus::kFinished;
}

}  // namespace sluice
