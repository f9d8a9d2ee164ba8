// Tracks which version of the weights each generation server has, and routes groups to the servers.

#include "actors/manager/server_list.h"

#include <algorithm>
#include <tuple>

namespace sluice {

void ServerList::on_report(const ActorId& server, std::optional<PolicyVersion> version, Instant now,
                           Outbox& out) {
  Server& entry = servers_[server.name];
  if (server.start < entry.start) return;
  if (server.start > entry.start) entry = {server.start};
  entry.last_report = now;
  // A reported version counts only up to the version that this manager has sent.
  entry.serving = std::max(entry.serving, std::min(version, entry.sent));
  send_latest(server.name, entry, out);
  if (served_ || awaited_servers_ready()) served_ = std::max(served_, entry.serving);
  if (entry.serving >= served_) entry.last_up_to_date = now;
}

void ServerList::note_other_load(const ActorId& server, ServerLoad load) {
  if (Server& entry = servers_[server.name]; entry.start == server.start)
    entry.external_load = load;
}

// The replacement will have a higher start number, so expecting that number makes on_report()
// ignore the dead server's remaining messages.
void ServerList::lost(const ActorId& server) {
  Server& entry = servers_[server.name];
  if (entry.start <= server.start) entry = {server.start + 1};
}

void ServerList::publish(const PublishedWeights& weights, Outbox& out) {
  if (weights.version <= published()) return;
  latest_ = weights;
  for (auto& [name, server] : servers_) send_latest(name, server, out);
}

std::optional<PolicyVersion> ServerList::published() const {
  if (!latest_) return std::nullopt;
  return latest_->version;
}

bool ServerList::any_takes_work() const {
  return std::ranges::any_of(
      servers_, [&](const auto& entry) { return takes_work(entry.first, entry.second); });
}

std::vector<std::pair<ActorId, PolicyVersion>> ServerList::idle(const Ledger& ledger,
                                                                Instant now) const {
  std::vector<std::pair<ActorId, PolicyVersion>> found;
  for (const auto& [name, server] : servers_) {
    if (!takes_work(name, server) || server.last_report < now - kMaxReportAge) continue;
    if (ledger.load_on(name).requests > 0 || server.external_load.requests > 0) continue;
    found.emplace_back(ActorId{name, server.start}, server.serving.value_or(PolicyVersion()));
  }
  return found;
}

bool ServerList::is_healthy(const ActorId& server, Instant now) const {
  const Server& entry = servers_.at(server.name);
  return entry.start == server.start && entry.last_report >= now - kMaxReportAge;
}

bool ServerList::is_stale(const std::string& server) const {
  const auto found = servers_.find(server);
  return found == servers_.end() || found->second.serving < published();
}

std::optional<std::string> ServerList::first_stale_server() const {
  for (const std::string& name : settings_.servers) {
    if (is_stale(name)) return name;
  }
  return std::nullopt;
}

// Prefers a server that accepts work, then one that reported recently, then one with current
// weights, and then the one that is least loaded or was least recently chosen.
ActorId ServerList::route(const Ledger& ledger, Instant now) {
  const auto sort_key = [&](const auto& entry) {
    const auto& [name, server] = entry;
    const ServerLoad load = ledger.load_on(name);
    const std::int64_t total_load = settings_.routing == Routing::kLeastTokens
                                        ? load.tokens + server.external_load.tokens
                                        : load.requests + server.external_load.requests;
    return std::tuple(!takes_work(name, server), (server.last_report < now - kMaxReportAge),
                      (now - server.last_up_to_date > kMaxReportAge),
                      settings_.routing == Routing::kRoundRobin ? server.last_turn : total_load);
  };
  auto& [name, server] = *std::ranges::min_element(servers_, {}, sort_key);
  server.last_turn = ++turns_;
  return {name, server.start};
}

bool ServerList::takes_work(const std::string& name, const Server& server) const {
  return server.serving && !settings_.draining.contains({name, server.start});
}

bool ServerList::awaited_servers_ready() const {
  return !settings_.await_all_servers ||
         std::ranges::all_of(settings_.servers, [&](const auto& name) {
           return servers_.contains(name) && servers_.at(name).serving;
         });
}

void ServerList::send_latest(const std::string& name, Server& server, Outbox& out) {
  if (!latest_ || !server.last_report || server.sent == latest_->version) return;
  server.sent = latest_->version;
  out.send(name, LoadWeights{*latest_});
}

}  // namespace sluice
