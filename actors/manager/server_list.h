#pragma once

#include <map>
#include <optional>
#include <string>

#include "actors/config/config.h"
#include "actors/manager/ledger.h"
#include "actors/protocol/protocol.h"

namespace sluice {

// The manager's view of the generation servers: which version of the weights each server has, and
// which server gets the next group (the samples of one prompt).
class ServerList {
 public:
  explicit ServerList(LiveSettings settings) : settings_(std::move(settings)) {}
  void settings(const LiveSettings& settings) { settings_ = settings; }
  [[nodiscard]] const LiveSettings& settings() const { return settings_; }

  // Records a server's report. A new process with a known name replaces the old process, and is
  // sent the weights again.
  void on_report(const ActorId& server, std::optional<PolicyVersion> version, Instant now,
                 Outbox& out);
  void note_other_load(const ActorId& server, ServerLoad load);
  void lost(const ActorId& server);
  void publish(const PublishedWeights& weights, Outbox& out);

  // Returns the newest version being served, or nothing until the awaited servers have weights.
  [[nodiscard]] std::optional<PolicyVersion> served() const { return served_; }
  [[nodiscard]] std::optional<PolicyVersion> published() const;
  [[nodiscard]] bool any_takes_work() const;
  // Returns the healthy servers that accept work and have none, each with the version it serves.
  [[nodiscard]] std::vector<std::pair<ActorId, PolicyVersion>> idle(const Ledger& ledger,
                                                                    Instant now) const;
  [[nodiscard]] bool is_healthy(const ActorId& server, Instant now) const;
  // Returns whether the server lacks the published version.
  [[nodiscard]] bool is_stale(const std::string& server) const;
  // Returns a server that lacks the published version, if there is one.
  [[nodiscard]] std::optional<std::string> first_stale_server() const;

  // Chooses the server for the next group. Call this only if any_takes_work() is true. A server
  // with old weights holds a request until it catches up, so a server that stays behind or has
  // fallen silent is the last choice.
  [[nodiscard]] ActorId route(const Ledger& ledger, Instant now);

 private:
  struct Server {
    // The start number, which tells apart processes of the same name.
    std::int64_t start = 0;
    std::optional<Instant> last_report{};
    // The last time that the server was known to have the newest served version.
    Instant last_up_to_date{};
    std::optional<PolicyVersion> sent{};
    std::optional<PolicyVersion> serving{};
    std::int64_t last_turn = 0;
    // The server's load from outside this trial.
    ServerLoad external_load{};
  };

  [[nodiscard]] bool takes_work(const std::string& name, const Server& server) const;
  [[nodiscard]] bool awaited_servers_ready() const;
  void send_latest(const std::string& name, Server& server, Outbox& out);

  LiveSettings settings_;
  std::map<std::string, Server> servers_;
  std::optional<PublishedWeights> latest_;
  std::optional<PolicyVersion> served_;
  std::int64_t turns_ = 0;
};

}  // namespace sluice
