#include "actors/manager/server_list.h"

#include <algorithm>
#include <tuple>

namespace sluice {

void ServerList::heard(const ActorId& server, std::optional<PolicyVersion> version, Instant now,
                       Outbox& out) {
  Server& entry = servers_[server.name];
  if (server.start < entry.start) return;
  if (server.start > entry.start) entry = {server.start};
  entry.heard = now;
  entry.serving = std::max(entry.serving, std::min(version, entry.sent));
  send_latest(server.name, entry, out);
  if (served_ || has_quorum()) served_ = std::max(served_, entry.serving);
  if (entry.serving >= served_) entry.abreast = now;
}

void ServerList::note_other_load(const ActorId& server, ServerLoad load) {
  if (Server& entry = servers_[server.name]; entry.start == server.start) entry.others = load;
}

// The replacement will have a higher start number, so expecting that number makes heard() ignore
// the dead server's remaining messages.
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
    if (!takes_work(name, server) || server.heard < now - kFresh) continue;
    if (ledger.load_on(name).requests > 0 || server.others.requests > 0) continue;
    found.emplace_back(ActorId{name, server.start}, server.serving.value_or(PolicyVersion()));
  }
  return found;
}

bool ServerList::well(const ActorId& server, Instant now) const {
  const Server& entry = servers_.at(server.name);
  return entry.start == server.start && entry.heard >= now - kFresh;
}

std::optional<std::string> ServerList::laggard() const {
  for (const std::string& name : tune_.servers) {
    const auto found = servers_.find(name);
    if (found == servers_.end() || found->second.serving < published()) return name;
  }
  return std::nullopt;
}

ActorId ServerList::route(const Ledger& ledger, Instant now) {
  const auto drawbacks = [&](const auto& entry) {
    const auto& [name, server] = entry;
    const ServerLoad load = ledger.load_on(name);
    const std::int64_t burden = tune_.routing == Routing::kLeastTokens
                                    ? load.tokens + server.others.tokens
                                    : load.requests + server.others.requests;
    return std::tuple(!takes_work(name, server), (server.heard < now - kFresh),
                      (now - server.abreast > kFresh),
                      tune_.routing == Routing::kRoundRobin ? server.last_turn : burden);
  };
  auto& [name, server] = *std::ranges::min_element(servers_, {}, drawbacks);
  server.last_turn = ++turns_;
  return {name, server.start};
}

bool ServerList::takes_work(const std::string& name, const Server& server) const {
  return server.serving && !tune_.draining.contains({name, server.start});
}

bool ServerList::has_quorum() const {
  return !tune_.await_all_servers || std::ranges::all_of(tune_.servers, [&](const auto& name) {
    return servers_.contains(name) && servers_.at(name).serving;
  });
}

void ServerList::send_latest(const std::string& name, Server& server, Outbox& out) {
  if (!latest_ || !server.heard || server.sent == latest_->version) return;
  server.sent = latest_->version;
  out.send(name, LoadWeights{*latest_});
}

}  // namespace sluice
