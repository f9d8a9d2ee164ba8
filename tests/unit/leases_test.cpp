// The real manager, rollout actors and servers, with the test as their network and their engines.

#include <deque>

#include "actors/generation/generation.h"
#include "actors/rollout/builtin_worker.h"
#include "actors/rollout/rollout.h"
#include "tests/support/catch.h"
#include "tests/support/manager_bench.h"

namespace sluice {
namespace {

struct Fixture {
  static constexpr int kLeases = 1000;

  static Config settings() {
    Config config = gate_config(kLeases, 0, 2);
    config.gate.steps = 1;
    config.sampling.group_size = 2;
    config.routing = Routing::kRoundRobin;
    return config;
  }

  void turn_of(const std::string& name, auto act) {
    Outbox out;
    act(out);
    for (auto& outgoing : out.take()) wire.emplace_back(name, std::move(outgoing));
  }
  void tell_manager(const auto& body) {
    turn_of(kManager, [&](Outbox& out) { manager.on({}, body, {}, out); });
    settle();
  }

  void add_work() {
    for (const std::string& name : {rollout_name(0), rollout_name(1)}) {
      Rollout& rollout =
          rollouts.try_emplace(name, settings(), std::vector<Token>(), worker_of(name), 1)
              .first->second;
      turn_of(name, [&](Outbox& out) { rollout.on({worker_of(name)}, Heartbeat{}, {}, out); });
    }
    tick();
  }
  void add_hosts() {
    for (const std::string& name : {generation_name(0), generation_name(1)}) {
      servers.try_emplace(name, SchedulerOptions{.cache_tokens = 1 << 16}, ModelLimits{100, 100},
                          WeightReceiver::Settings());
    }
    tick();
  }
  void add_weights() {
    tell_manager(Begin{});
    tick();
  }

  void tick() {
    settle();
    for (auto& [name, server] : servers) turn_of(name, [&](Outbox& out) { server.tick({}, out); });
    settle();
    turn_of(kManager, [&](Outbox& out) { manager.tick({}, out); });
    settle();
  }
  // Its answers stay on the wire until the next `settle`.
  void compute(const std::string& name) {
    Generation& server = servers.at(name);
    while (const auto job = server.next_job()) {
      const std::size_t sample_requests =
          std::get<StepJob>(*job).plans.at(0).sample_requests.size();
      turn_of(name, [&](Outbox& out) {
        server.finished(TokensSampled{std::vector(sample_requests, SampledToken{1, -1})}, {}, out);
      });
    }
  }
  void kill(const std::string& name) {
    servers.erase(name);
    tell_manager(Lost{{name, 1}, "it died", true});
  }

  void settle() {
    for (; !wire.empty(); wire.pop_front()) {
      const auto [sender, outgoing] = wire.front();
      turn_of(outgoing.to,
              [&](Outbox& out) { hand_over({sender, 1}, outgoing.to, outgoing.message, out); });
    }
  }
  void hand_over(const ActorId& from, const std::string& to, const Message& message, Outbox& out) {
    if (std::holds_alternative<Revoke>(message)) ++revoked;
    if (const auto* ready = std::get_if<GroupReady>(&message)) {
      ++ended[ready->lease];
      out.send(kManager, GroupStored{ready->lease, {}});
    }
    if (BuiltinWorker worker; role_of(to) == Role::kWorker) deliver(worker, from, message, {}, out);
    if (to == kManager) deliver(manager, from, message, {}, out);
    if (rollouts.contains(to)) deliver(rollouts.at(to), from, message, {}, out);
    if (!servers.contains(to)) return;
    Generation& server = servers.at(to);
    deliver(server, from, message, {}, out);
    if (!server.next_transfer_job()) return;
    server.finished(Staged{StagedWeights{}}, {}, out);
    REQUIRE(server.next_job());
    server.finished(WeightsSwapped{}, {}, out);
  }

  [[nodiscard]] std::int64_t queued_on(const std::string& server) const {
    const auto& queues = manager.ledger().queues();
    return queues.contains(server) ? std::ssize(queues.at(server)) : 0;
  }
  void finish_on(const std::string& server) {
    while (manager.ledger().in_flight() > 0) {
      compute(server);
      tick();
    }
  }
  void check_each_ended_once_under_its_first_id() const {
    REQUIRE(ended.size() == kLeases);
    CHECK(ended.rbegin()->first == LeaseId{kLeases});
    CHECK(std::ranges::all_of(ended, [](const auto& entry) { return entry.second == 1; }));
    CHECK(revoked == 0);
  }
  // Half of generation-1's queue is then on generation-0.
  void steal() {
    add_hosts();
    add_weights();
    add_work();
    compute(generation_name(0));
    tick();
    tick();
    REQUIRE(queued_on(generation_name(0)) == kLeases / 4);
    REQUIRE(queued_on(generation_name(1)) == kLeases / 4);
  }

  Manager manager{settings(), {"", {}, std::vector(100, 3), 1000}};
  std::map<std::string, Rollout> rollouts;
  std::map<std::string, Generation> servers;
  std::deque<std::pair<std::string, Outbox::OutgoingMessage>> wire;
  std::map<LeaseId, int> ended;
  int revoked = 0;
};

TEST_CASE_METHOD(Fixture, "1,000 leases are queued and then end, whatever arrives first") {
  const std::string order = GENERATE("WHV", "WVH", "HWV", "HVW", "VWH", "VHW");
  for (const char next : order) {
    REQUIRE(manager.ledger().outstanding() == 0);
    if (next == 'W') add_work();
    if (next == 'H') add_hosts();
    if (next == 'V') add_weights();
  }
  tick();
  CHECK(queued_on(generation_name(0)) == kLeases / 2);
  CHECK(queued_on(generation_name(1)) == kLeases / 2);
  compute(generation_name(0));
  compute(generation_name(1));
  tick();
  CHECK(manager.ledger().in_flight() == 0);
  check_each_ended_once_under_its_first_id();
}

TEST_CASE_METHOD(Fixture, "an idle server takes over all that a stalled one has not started") {
  steal();
  finish_on(generation_name(0));
  check_each_ended_once_under_its_first_id();
  CHECK_FALSE(servers.at(generation_name(1)).next_job());
}

TEST_CASE("a server that other clients keep busy is not idle") {
  ServerList list{LiveSettings()};
  const Manager manager(gate_config(1, 0, 1), {"", {}, {3}, 1000});
  const ActorId server{generation_name(0), 1};
  Outbox out;
  list.publish({}, out);
  list.on_report(server, std::nullopt, {}, out);
  list.on_report(server, PolicyVersion{0}, {}, out);
  CHECK(list.idle(manager.ledger(), {}).size() == 1);
  list.note_other_load(server, {.requests = 1, .tokens = 9});
  CHECK(list.idle(manager.ledger(), {}).empty());
}

TEST_CASE_METHOD(Fixture, "stolen groups come back under their ids when the thief dies") {
  steal();
  kill(generation_name(0));
  finish_on(generation_name(1));
  check_each_ended_once_under_its_first_id();
}

TEST_CASE_METHOD(Fixture, "stolen groups do not notice that their victim dies") {
  steal();
  const std::set<LeaseId> stolen = manager.ledger().queues().at(generation_name(0));
  kill(generation_name(1));
  finish_on(generation_name(0));
  CHECK(ended.size() == kLeases);
  CHECK(revoked == kLeases / 4);
  for (const LeaseId id : stolen) CHECK(ended[id] == 1);
}

TEST_CASE_METHOD(Fixture, "a group that victim and thief both generate is scored once") {
  add_hosts();
  add_weights();
  add_work();
  compute(generation_name(1));
  const auto overtaken = std::exchange(wire, {});
  compute(generation_name(0));
  settle();
  REQUIRE(manager.ledger().load_on(generation_name(0)).requests == kLeases / 4);
  compute(generation_name(0));
  const bool victim_is_first = GENERATE(false, true);
  wire.insert(victim_is_first ? wire.begin() : wire.end(), overtaken.begin(), overtaken.end());
  settle();
  check_each_ended_once_under_its_first_id();
}

}  // namespace
}  // namespace sluice
