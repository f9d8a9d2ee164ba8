#pragma once

#include <map>
#include <optional>
#include <string>

#include "actors/config/config.h"
#include "actors/manager/ledger.h"
#include "actors/protocol/protocol.h"

namespace sluice {

// The generation servers: which weights each has, and which gets the next group.
class ServerList {
 public:
  explicit ServerList(Tune tune) : tune_(std::move(tune)) {}
  void tune(const Tune& tune) { tune_ = tune; }
  [[nodiscard]] const Tune& tuning() const { return tune_; }

  // A new process of a listed name takes the old one's place, and is sent the weights afresh.
  void heard(const ActorId& server, std::optional<PolicyVersion> version, Instant now, Outbox& out);
  void note_other_load(const ActorId& server, ServerLoad load);
  void lost(const ActorId& server);
  void publish(const PublishedWeights& weights, Outbox& out);

  // The newest version being served. Empty until the servers that are awaited have weights.
  [[nodiscard]] std::optional<PolicyVersion> served() const { return served_; }
  [[nodiscard]] std::optional<PolicyVersion> published() const;
  [[nodiscard]] bool any_takes_work() const;
  // Those that are well, take work and have none, with the version that each serves.
  [[nodiscard]] std::vector<std::pair<ActorId, PolicyVersion>> idle(const Ledger& ledger,
                                                                    Instant now) const;
  [[nodiscard]] bool well(const ActorId& server, Instant now) const;
  [[nodiscard]] std::optional<std::string> laggard() const;  // One without the published version.

  // Call if any takes work. A server that is behind holds the request until it catches up, so one
  // that stays behind, or has fallen silent, is the last choice.
  [[nodiscard]] ActorId route(const Ledger& ledger, Instant now);

 private:
  struct Server {
    std::int64_t start = 0;
    std::optional<Instant> heard{};
    Instant abreast{};  // When it was last known to have the newest version being served.
    std::optional<PolicyVersion> sent{};
    std::optional<PolicyVersion> serving{};
    std::int64_t last_turn = 0;
    ServerLoad others{};
  };

  [[nodiscard]] bool takes_work(const std::string& name, const Server& server) const;
  [[nodiscard]] bool has_quorum() const;
  void send_latest(const std::string& name, Server& server, Outbox& out);

  Tune tune_;
  std::map<std::string, Server> servers_;
  std::optional<PublishedWeights> latest_;
  std::optional<PolicyVersion> served_;
  std::int64_t turns_ = 0;
};

}  // namespace sluice
