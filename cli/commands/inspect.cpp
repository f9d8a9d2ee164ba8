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
#include "cli/trials/status_json.h"
#include "cli/trials/trial_claim.h"
#include "cli/trials/trial_names.h"

namespace sluice {
namespace {

using Row = std::vector<std::string>;

std::string text_of(const Json& value) {
  if (value.is_null()) return "-";
  if (value.is_number_float()) return fmt::format("{:.3f}", value.get<double>());
  return value.is_string() ? value.get<std::string>() : value.dump();
}

void print_json(const Json& value) {
  print(value.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace));
}

void print_table(const std::vector<Row>& rows) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const Row& row : rows) {
    for (std::size_t i = 0; i + 1 < row.size(); ++i)
      widths[i] = std::max(widths[i], row[i].size() + 2);
  }
  for (const Row& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) line += fmt::format("{:<{}}", row[i], widths[i]);
    print(line);
  }
}

// Prints a table with a row for each object and a column for each key.
void print_objects(const Json& objects, const Row& keys) {
  std::vector<Row> rows{keys};
  for (const Json& object : objects) {
    Row& row = rows.emplace_back();
    for (const std::string& key : keys) row.push_back(text_of(object.value(key, Json())));
  }
  print_table(rows);
}

std::string waiting_for(const Json& report) {
  return describe(Wait{report["waiting_for"], report["held_by"], report["waiting_seconds"]});
}

void print_hosts(const Json& hosts) {
  std::vector<Row> rows{{"host", "address", "type", "state", "in use"}};
  for (const Json& host : hosts) {
    Row parts;
    for (const auto& [name, total] : host["resources"].items()) {
      parts.push_back(fmt::format("{} {}/{}", name,
                                  amount_text(name, host["used"].value(name, 0.0)),
                                  amount_text(name, total)));
    }
    rows.push_back({text_of(host["name"]), text_of(host["address"]), text_of(host["type"]),
                    text_of(host["state"]), fmt::to_string(fmt::join(parts, ", "))});
  }
  print("");
  print_table(rows);
}

void print_report(const Json& report) {
  std::vector<Row> rows{
      {"trial", text_of(report["folder"])},
      {"state", text_of(report["state"])},
      {"step", fmt::format("{} of {}", text_of(report["version"]), text_of(report["steps"]))},
      {"checkpoint", text_of(report["checkpoint"])},
      {"reward", text_of(report["reward"])}};
  std::istringstream cause(report["cause"].is_null() ? "" : text_of(report["cause"]));
  const char* label = "cause";
  for (std::string line; std::getline(cause, line); label = "") rows.push_back({label, line});
  if (report["state"] != "running") return print_table(rows);

  Row counts;
  for (const auto& item : report["leases"].items()) {
    counts.push_back(fmt::format("{} {}", item.value().dump(), item.key()));
  }
  rows.push_back({"waiting for", waiting_for(report)});
  rows.push_back({"leases", fmt::to_string(fmt::join(counts, ", "))});
  for (const Json& lease : report["oldest_leases"]) {
    const std::string where = lease["server"].is_null()
                                  ? "being scored"
                                  : text_of(lease["state"]) + " on " + text_of(lease["server"]);
    rows.push_back(
        {"", fmt::format("row {}: {}, held by {} for {}", text_of(lease["prompt"]), where,
                         text_of(lease["holder"]), rough_time(lease["seconds"]))});
  }
  print_table(rows);
  print("");
  print_objects(report["actors"], {"name", "node", "pid", "state", "restarts"});
  std::set<std::string> reasons;
  for (const Json& actor : report["actors"]) {
    const Json reason = actor.value("reason", Json());
    if (reason.is_null() || !reasons.insert(reason).second) continue;
    print(fmt::format("{} waits for a host. {}.", text_of(actor["name"]), text_of(reason)));
  }
  if (!report["hosts"].empty()) print_hosts(report["hosts"]);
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
    print_objects(reports, {"name", "state", "version", "steps", "reward"});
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
                      text_of(status_json(folder)["state"])));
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
