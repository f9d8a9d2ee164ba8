// Implements the control endpoint, which admits agents, serves the files that they need, and
// applies `sluice scale` and `sluice set`.

#include "cli/launcher/control_endpoint.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/launcher/host_facts.h"
#include "cli/launcher/staged_files.h"
#include "runtime/base/errors.h"
#include "runtime/config/config_reader.h"

namespace sluice {
namespace {

constexpr std::array kLiveKeys{"generation.routing", "rollout.max_concurrent"};

JoinInfo join_info_of(const Prepared& prepared, const TrialFolder& folder,
                      const std::string& address) {
  JoinInfo join_info{SLUICE_VERSION, folder.root(), address, "", {}, {}, {}};
  list_staged_files(prepared.config, prepared.inputs, folder, join_info);
  return join_info;
}

Config apply_change(const Change& change, Config config) {
  // The overrides are parsed first, so that a misspelt key gets a suggestion.
  read_overrides(config.options(), change.settings);
  for (const std::string& setting : change.settings) {
    const std::string key = setting.substr(0, setting.find('='));
    if (std::ranges::count(kLiveKeys, key) > 0) continue;
    throw UserError("{} cannot change while a trial runs; {} can. {}", key,
                    fmt::join(kLiveKeys, " and "),
                    key.ends_with(".count") && key != "learner.count"
                        ? "`sluice scale` changes this count"
                        : "`sluice keys` shows what a resume may change");
  }
  if (change.generation_count && !config.task.traits().has_generation_servers) {
    throw UserError(
        "a control task has no generation servers: its policy runs in the rollout actors");
  }
  if (change.generation_count && !config.has_servers())
    throw UserError("this trial has no generation servers, since SFT needs them only to evaluate");
  if (change.generation_count && config.backend().is_remote) {
    throw UserError(
        "the servers are those of generation.sglang. Stop the trial, and resume it with another "
        "list");
  }
  config.rollout_count = change.rollout_count.value_or(config.rollout_count);
  if (change.generation_count) config.generation_count = change.generation_count;
  if (config.rollout_max_count.value_or(kMaxActorsOfARole) < config.rollout_count) {
    throw UserError("rollout={} is over rollout.max_count", config.rollout_count);
  }
  return config;
}

std::string differences(Config before, Config after) {
  const OptionSet old_options = before.options();
  const OptionSet new_options = after.options();
  std::vector<std::string> lines;
  for (std::size_t i = 0; i < old_options.all().size(); ++i) {
    const Json from = old_options.all()[i].write();
    const Json to = new_options.all()[i].write();
    if (from == to) continue;
    lines.push_back(
        fmt::format("changed {} from {} to {}", old_options.all()[i].key, from.dump(), to.dump()));
  }
  return lines.empty() ? "nothing changed" : fmt::to_string(fmt::join(lines, "\n"));
}

}  // namespace

ControlEndpoint::ControlEndpoint(const Prepared& prepared, const TrialFolder& folder, Store store)
    : prepared_(prepared),
      store_(std::move(store)),
      stored_(prepared.stored),
      network_(prepared.inputs.host.access),
      responder_(network_, listen_port(prepared.config.cluster)),
      join_info_(join_info_of(prepared, folder, responder_.address())),
      staged_files_(prepared.inputs.host.access,
                    [this](const std::string& name) { return read_staged_file(name); }) {
  join_info_.stream = staged_files_.address();
  announcements_.emplace_back(listing_in_file(folder.address()), responder_.address());
  if (const std::string& discovery = prepared.config.cluster.discovery; !discovery.empty()) {
    announcements_.emplace_back(listing_in(discovery, folder.name()), responder_.address());
  }
}

std::string ControlEndpoint::address() const {
  return tcp_part_of(responder_.address()).value_or(responder_.address());
}

void ControlEndpoint::serve(Supervisor& supervisor, Reporter& reporter, Instant now, Outbox& out) {
  const auto answer = [&](const EndpointMessage& question) -> EndpointMessage {
    if (std::holds_alternative<Hello>(question)) return join_info_;
    if (const auto* join = std::get_if<Join>(&question)) {
      check_host_name(join->name);
      return supervisor.admit(*join, now, out);
    }
    if (const auto* leave = std::get_if<Leave>(&question)) supervisor.left(*leave, now, out);
    const auto* change = std::get_if<Change>(&question);
    if (change == nullptr) return Done{};
    const std::string text = apply(*change, supervisor, now, out);
    reporter.note(text);
    return Done{text};
  };
  responder_.serve([&](const std::string& caller, const Packet& question) {
    EndpointMessage reply;
    try {
      reply = answer(Codec<EndpointMessage>::decode(question).message);
    } catch (const std::runtime_error& error) {
      reply = Refused{error.what()};
    }
    responder_.reply(caller, Codec<EndpointMessage>::encode({{}, reply}));
  });
}

// A count of 0 pauses training, so it is not stored for a resume.
std::string ControlEndpoint::apply(const Change& change, Supervisor& supervisor, Instant now,
                                   Outbox& out) {
  const Config before = supervisor.config();
  const Config after = apply_change(change, before);
  check_room(prepared_, after);
  Config stored = apply_change(change, stored_);
  if (after.rollout_count == 0) stored.rollout_count = stored_.rollout_count;
  if (after.generation_count == 0) stored.generation_count = stored_.generation_count;
  store_(stored);
  stored_ = stored;
  supervisor.change(after, now, out);
  return differences(before, after);
}

std::optional<Frame> ControlEndpoint::read_staged_file(const std::string& name) const try {
  const auto has_it = [&](const auto& files) { return std::ranges::count(files, name) > 0; };
  if (!has_it(join_info_.files) && !has_it(join_info_.data) && !has_it(join_info_.code))
    return std::nullopt;
  const File file(fs::path(join_info_.folder) / name, O_RDONLY);
  std::vector<char> bytes(file.size());
  file.read_at(0, bytes);
  return Frame(std::move(bytes));
} catch (const std::runtime_error&) {
  return std::nullopt;  // The agent reports which file could not be read.
}

}  // namespace sluice
