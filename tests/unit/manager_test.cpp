#include <algorithm>

#include "tests/support/catch.h"
#include "tests/support/manager_bench.h"

namespace sluice {
namespace {

using namespace std::chrono_literals;

std::vector<std::string> servers_of(const std::vector<Grant>& grants) {
  std::vector<std::string> servers;
  servers.reserve(grants.size());
  for (const Grant& grant : grants) servers.push_back(grant.server.substr(grant.server.size() - 1));
  return servers;
}

TEST_CASE("grants are bounded by the asks and by staleness") {
  const int staleness = GENERATE(0, 1, 4);
  const int clients = GENERATE(1, 2, 3);
  Config config = gate_config(4, staleness);
  config.gate.max_concurrent = 1000;
  ManagerBench bench(config);
  std::vector<Grant> grants;
  const auto everyone_asks_four_times = [&] {
    for (int client = 0; client < clients; ++client) {
      for (const Grant& grant : bench.ask(client, 4)) grants.push_back(grant);
    }
  };

  everyone_asks_four_times();
  CHECK(std::ssize(grants) == std::min(4 * clients, (1 + staleness) * 4));

  for (int i = 0; i < 4; ++i) bench.store(grants[i]);
  bench.publish({1});
  bench.serve({1});
  everyone_asks_four_times();
  CHECK(std::ssize(grants) == std::min(8 * clients, (2 + staleness) * 4));
}

TEST_CASE("a refusal says what caused it") {
  Config config = gate_config(4, 0);
  RefusalReason expected = RefusalReason::kStaleness;
  SECTION("staleness") {}
  SECTION("capacity") {
    config.gate.max_concurrent = 2;
    expected = RefusalReason::kCapacity;
  }
  SECTION("the last step has its groups") {
    config.gate.steps = 1;
    expected = RefusalReason::kEnough;
  }
  ManagerBench bench(config);
  bench.ask(0, 5);
  CHECK(bench.post.sent<LeaseRefused>("rollout-0").at(0).reason == expected);
}

TEST_CASE("the gate stays shut until every server has the weights") {
  Manager manager(gate_config(4, 0, 2), {"", {}, {10}, 1000});
  Post post;
  manager.on({kSupervisor, 1}, Begin{}, {}, post);
  manager.on({"rollout-0", 1}, AskLeases{1}, {}, post);
  CHECK(post.sent<LeaseRefused>().at(0).reason == RefusalReason::kNoWeights);
  for (const char* server : {"generation-0", "generation-1"}) {
    CHECK(post.sent<Grant>().empty());
    manager.on({server, 1}, Serving{}, {}, post);
    manager.on({server, 1}, Serving{PolicyVersion{0}}, {}, post);
  }
  CHECK(post.sent<Grant>().size() == 1);
}

TEST_CASE("routing") {
  Config config = gate_config(8, 0, 2);
  const std::vector<int> one_long_prompt{900, 10, 10, 10};
  SECTION("round_robin takes turns") {
    config.routing = Routing::kRoundRobin;
    ManagerBench bench(config, one_long_prompt);
    CHECK(servers_of(bench.ask(0, 3)) == std::vector<std::string>{"0", "1", "0"});
  }
  SECTION("least_tokens keeps clear of a long prompt") {
    ManagerBench bench(config, one_long_prompt);
    CHECK(servers_of(bench.ask(0, 3)) == std::vector<std::string>{"0", "1", "1"});
  }
  SECTION("least_requests does not count a group that is being scored") {
    config.routing = Routing::kLeastRequests;
    ManagerBench bench(config, one_long_prompt);
    const auto grants = bench.ask(0, 2);
    bench.tell("rollout-0", LeaseHeartbeat{{{grants[1].lease, LeaseState::kRunning, 0}}});
    CHECK(servers_of(bench.ask(0, 2)) == std::vector<std::string>{"1", "0"});
  }
}

TEST_CASE("each server is listed once and gets each version once") {
  Config config = gate_config(1, 0, 2);
  config.routing = Routing::kRoundRobin;
  ManagerBench bench(config);
  bench.serve({0});
  bench.tell(kLearner, Published{});
  CHECK(bench.post.sent<LoadWeights>("generation-0").size() == 1);
  CHECK(bench.post.sent<LoadWeights>("generation-1").size() == 1);

  bench.store(bench.ask(0, 1).at(0));
  bench.publish({1});
  bench.publish({1});
  bench.serve({0});
  bench.serve({1});
  CHECK(bench.post.sent<LoadWeights>().size() == 2);
  CHECK(bench.post.sent<StepTrained>().size() == 1);
  CHECK(servers_of(bench.ask(0, 1)) == std::vector<std::string>{"1"});
}

TEST_CASE("the learner waits for a straggler that is due, and no sooner") {
  ManagerBench bench(gate_config(2, 1));
  const auto first = bench.ask(0, 4);
  bench.store(first[1]);
  CHECK(bench.post.sent<Train>().at(0).complete == false);  // It starts early.
  bench.store(first[2]);
  CHECK(bench.post.sent<Train>().at(0).complete);
  bench.publish({1});
  bench.serve({1});

  const auto second = bench.ask(0, 2);
  bench.store(second[0]);
  bench.store(second[1]);
  CHECK(bench.post.sent<Train>().empty());  // Step 2's places are kept for the two from version 0.
  bench.pass(1s);
  const Waiting waiting = bench.post.sent<Waiting>().at(0);
  CHECK(waiting.wait.what == "2 groups (row 0: scheduled on generation-0)");
  CHECK(waiting.wait.holder == "rollout-0");
  CHECK(waiting.wait.seconds == 1);
  CHECK(waiting.leases.scheduled == 2);
  CHECK(waiting.leases.done == 2);
  bench.store(first[3]);
  bench.store(first[0]);
  const auto trains = bench.post.sent<Train>();
  REQUIRE(trains.size() == 2);
  CHECK(trains[0].leases == std::vector{first[3].lease});
  CHECK(trains[1].leases == std::vector{first[0].lease});
}

TEST_CASE("a lease that is reported never expires, however old") {
  ManagerBench bench(gate_config(1, 0));
  const Grant grant = bench.ask(0, 1).at(0);
  for (int minute = 0; minute < 1000; ++minute) {
    bench.tell("rollout-0", LeaseHeartbeat{{{grant.lease, LeaseState::kQueued, 5}}});
    bench.pass(59s);
  }
  CHECK(bench.post.sent<Revoke>().empty());
}

TEST_CASE("a prompt that goes unreported is leased again, and fails the third time") {
  ManagerBench bench(gate_config(1, 0));
  LeaseId last;
  for (int attempt = 0; attempt < 3; ++attempt) {
    const Grant grant = bench.ask(0, 1).at(0);
    CHECK(grant.prompt.row == 0);
    CHECK(bench.post.sent<PromptUntrained>().empty());
    bench.tell("rollout-0", LeaseHeartbeat{{{grant.lease, LeaseState::kRunning, 5}}});
    bench.now += 61s;
    bench.tell("rollout-0", LeaseHeartbeat{});
    bench.serve({0});
    bench.pass(kTick);
    CHECK(bench.post.sent<Revoke>("rollout-0").at(0).lease == grant.lease);
    last = grant.lease;
  }
  CHECK(bench.post.sent<PromptUntrained>().at(0).row.outcome == Outcome::kFailed);
  CHECK(bench.ask(0, 1).at(0).prompt.row == 1);

  bench.tell(kLearner, GroupStored{last, {}});  // Too late.
  CHECK(bench.post.sent<Revoke>(kLearner).size() == 1);
  CHECK(bench.post.sent<Train>().empty());
}

TEST_CASE("a holder's death is not held against its prompt") {
  ManagerBench bench(gate_config(1, 0));
  for (int client = 0; client < 5; ++client) {
    CHECK(bench.ask(client, 1).at(0).prompt.row == 0);
    bench.pass(61s);
  }
  CHECK(bench.post.sent<PromptUntrained>().empty());
}

TEST_CASE("resumed at version 50 with the learner paused, 8 groups are out, the unfinished first") {
  Config config = gate_config(4, 1);
  config.gate.max_concurrent = 1000;
  ManagerBench bench(config, std::vector(100, 10),
                     {{{50}, {}}, {203, {{{1, 7}}, {{1, 99}}, {{2, 1}}}}});
  const auto grants = bench.ask(0, 100);
  for (const Grant& grant : grants) bench.store(grant);
  CHECK(bench.ask(0, 100).empty());
  REQUIRE(grants.size() == 8);
  CHECK(grants[0].version == PolicyVersion{50});
  CHECK(grants[0].prompt == PromptId{1, 7});
  CHECK(grants[3].prompt == PromptId{2, 3});
  CHECK(bench.post.sent<Train>().back().step == Step{51});
}

TEST_CASE("a lost server's leases go to the others at once, and its last words are late") {
  ManagerBench bench(gate_config(2, 0, 2));
  const auto first = bench.ask(0, 4);
  bench.tell(kSupervisor, Lost{{"generation-0", 1}, "it died", true});
  bench.serve({0});
  const auto second = bench.post.sent<Grant>();
  REQUIRE(second.size() == 1);
  CHECK(second[0].prompt == first[0].prompt);
  CHECK(second[0].server == "generation-1");
}

TEST_CASE("a prompt that kills servers is found among 64, and it alone fails") {
  ManagerBench bench(gate_config(64, 0));
  std::vector<Grant> grants = bench.ask(0, 1000);
  int crashes = 0;
  for (ActorId server{"generation-0", 1}; !grants.empty(); grants = bench.post.sent<Grant>()) {
    if (std::ranges::any_of(grants, [](const Grant& grant) { return grant.prompt.row == 40; })) {
      ++crashes;
      bench.tell(kSupervisor, Lost{server, "it died", true});
      ++server.start;
      for (int i = 0; i < 2; ++i) bench.manager.on(server, Serving{{{0}}}, bench.now, bench.post);
    } else {
      for (const Grant& grant : grants) bench.store(grant);
    }
  }
  const auto failed = bench.post.sent<PromptUntrained>();
  REQUIRE(failed.size() == 1);
  CHECK(failed[0].row.prompt.row == 40);
  CHECK(failed[0].row.reason == "3 attempts failed. In the last, it died");
  CHECK(crashes <= 6);
  CHECK(bench.post.sent<Train>().back().complete);
}

TEST_CASE("a step that is not finite fails its groups, is tried with others, and ends the run") {
  ManagerBench bench(gate_config(2, 0));
  for (int attempt = 0; attempt < 3; ++attempt) {
    CHECK(bench.post.sent<FatalError>().empty());
    const auto grants = bench.ask(0, 2);
    CHECK(grants.at(0).prompt.row == 2 * attempt);
    for (const Grant& grant : grants) bench.store(grant);
    CHECK(bench.post.sent<Train>().back().step == Step{1});
    bench.tell(kLearner, StepNotFinite{{1}});
    CHECK(bench.post.sent<PromptUntrained>().size() == 2);
  }
  CHECK(mentions(bench.post.sent<FatalError>().at(0).cause, "not finite 3 times"));
}

TEST_CASE("a trial in which leases only ever expire fails, and names who cannot be heard") {
  ManagerBench bench(gate_config(1, 0));
  for (int second = 0; second < 800; ++second) {
    REQUIRE((second > 600 || bench.post.sent<FatalError>().empty()));
    bench.ask(0, 1);
    bench.pass(std::chrono::seconds(1));
  }
  CHECK(mentions(bench.post.sent<FatalError>().at(0).cause, "rollout-0 and generation-0 reach"));
}

TEST_CASE("a group that an unproven actor fails goes to another, whose word is final") {
  ManagerBench bench(gate_config(8, 0));
  bench.tell(kSupervisor, LiveSettings{.several_hosts = true});
  const bool prompt_is_bad = GENERATE(false, true);
  bench.store(bench.ask(0, 1).at(0));
  for (int i = 0; i < 3; ++i) {
    const Grant first = bench.ask(1, 1).at(0);
    bench.tell(rollout_name(1), GiveUp{first.lease, Outcome::kFailed, "no such file", {}});
    CHECK(bench.post.sent<PromptUntrained>().empty());
    const Grant second = bench.ask(0, 1).at(0);
    CHECK(second.prompt == first.prompt);
    if (prompt_is_bad) bench.tell(rollout_name(0), GiveUp{second.lease, Outcome::kFailed, "", {}});
    if (!prompt_is_bad) bench.store(second);
    CHECK(bench.post.sent<PromptUntrained>().size() == (prompt_is_bad ? 1 : 0));
  }
  CHECK(bench.post.sent<FaultyRolloutActor>().size() == (prompt_is_bad ? 0 : 1));
}

TEST_CASE("if batches keep the order, a lost prompt is leased before later ones that wait") {
  Config config = gate_config(2, 0);
  config.objective.algorithm = Algorithm::kSft;
  Begin begin;  // The checkpoint is from a launch with a higher staleness.
  begin.data = {.drawn = 4, .unfinished = {{{0, 0}}, {{0, 1}}, {{0, 2}}, {{0, 3}}}};
  ManagerBench bench(config, std::vector(100, 10), begin);
  const Grant lost = bench.ask(0, 1).at(0);
  bench.store(bench.ask(1, 2).at(0));
  bench.tell(kSupervisor, Lost{{rollout_name(0), 1}, "killed"});
  CHECK(bench.post.sent<Grant>().at(0).prompt == lost.prompt);
}

TEST_CASE("each moment of a step counts for one activity") {
  using std::chrono::seconds;
  ManagerBench bench(gate_config(2, 0));
  const auto end_step = [&](PolicyVersion version) {
    bench.tell(kLearner, Published{{version, {}}, {}, false, /*copying_seconds=*/1});
    return bench.post.sent<StepTrained>().at(0).record.summary.metrics;
  };
  bench.now += seconds(100);  // Before the first lease, nothing counts.
  const std::vector<Grant> grants = bench.ask(0, 2);
  bench.now += seconds(1);
  bench.store(grants[0]);
  bench.now += seconds(2);  // Learning, though a group is still being generated.
  bench.tell(kLearner, CaughtUp{{1}, 1});
  bench.now += seconds(4);
  bench.tell(rollout_name(0), LeaseHeartbeat{{{grants[1].lease, LeaseState::kRunning, 0}}});
  bench.now += seconds(8);
  bench.store(grants[1]);
  bench.now += seconds(16);
  Metrics metrics = end_step({1});
  CHECK(metrics["generating_time"] == 1 + 4);
  CHECK(metrics["scoring_time"] == 8);
  CHECK(metrics["learning_time"] == 2 + 16 - 1);
  CHECK(metrics["publishing_time"] == 1);
  CHECK(metrics["step_time"] == 31);

  bench.now += seconds(3);
  bench.serve({1});
  bench.now += seconds(5);  // Nobody asks for a lease.
  for (const Grant& grant : bench.ask(0, 2)) bench.store(grant);
  metrics = end_step({2});
  CHECK(metrics["publishing_time"] == 3);
  CHECK(metrics["waiting_time"] == 5);
  CHECK(metrics["step_time"] == 8);
}

}  // namespace
}  // namespace sluice
