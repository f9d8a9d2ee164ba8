#include "actors/rollout/rollout.h"

#include <set>

#include "actors/protocol/names.h"
#include "actors/rollout/control_rollout.h"
#include "rollout/prompt_order.h"
#include "rollout/reverse_task.h"
#include "tests/support/catch.h"
#include "tests/support/groups.h"
#include "tests/support/post.h"

namespace sluice {
namespace {

constexpr LeaseId kLease{7};

// A rollout actor whose one lease has gone to its server.
struct Fixture {
  Fixture() {
    tell(Heartbeat{});
    tell(Grant{kLease, {0, 3}, "generation-1", {5}});
    tell(Prompt{kLease, Array<Token>({1, 2})});
    static_cast<void>(post.sent<AskLeases>());
  }
  template <class Body>
  void tell(const Body& body) {
    rollout.on({"worker-0", 1}, body, {}, post);
  }
  void score(Rewards rewards) {
    tell(Generated{request_of(kLease), completions_of({{4, 9}, {5}, {6}}, {5})});
    tell(Scored{kLease, std::move(rewards), "it broke\nTraceback", "", {}, {}});
  }

  Rollout rollout{Config{}, {9}, "worker-0", 123};
  Post post;
};

TEST_CASE_METHOD(Fixture, "the learner gets the very ids that were sampled") {
  CHECK(post.sent<Generate>("generation-1").at(0).request.min_version == PolicyVersion{5});
  score({1, std::nullopt, 0});
  const TextGroup group = std::get<TextGroup>(post.sent<GroupReady>(kLearner).at(0).group);
  CHECK(values_of(group.tree.tokens) == std::vector<Token>{1, 2, 4, 9, 5, 6});
  CHECK(post.sent<AskLeases>().size() == 1);
}

TEST_CASE_METHOD(Fixture, "a group with fewer than two rewards fails, with the reason") {
  score({1, std::nullopt, std::nullopt});
  CHECK(post.sent<GiveUp>().at(0).reason == "it broke");
  CHECK(post.sent<GroupReady>().empty());
}

TEST_CASE_METHOD(Fixture, "a lease at a server is reported only on the server's word") {
  rollout.tick({}, post);
  CHECK(post.sent<LeaseHeartbeat>().at(0).leases.empty());
  const Progress progress{{{request_of(kLease), false, 10}}};
  rollout.on({"generation-0", 1}, progress, {}, post);
  CHECK(post.sent<LeaseHeartbeat>().at(0).leases.empty());
  rollout.on({"generation-1", 1}, progress, {}, post);
  CHECK(post.sent<LeaseHeartbeat>().at(0).leases.at(0).state == LeaseState::kQueued);
}

TEST_CASE_METHOD(Fixture, "a revoked lease is cancelled, and a late reply ignored") {
  tell(Revoke{kLease});
  CHECK(post.sent<Cancel>("generation-1").size() == 1);
  score({1, 1, 0});
  CHECK(post.sent<GroupReady>().empty());
  CHECK(post.sent<AskLeases>().size() == 1);
}

TEST_CASE_METHOD(Fixture, "a silent worker is named") {
  rollout.tick(Instant{} + std::chrono::seconds(61), post);
  CHECK(present(post.sent<WorkerReport>().at(0).death).cause ==
        "worker-0 has been silent for 1m (deadlines.heartbeat)");
}

TEST_CASE("an agent's unanswered call moves to a new server, and its first answer counts") {
  Config config;
  config.task.agent_function = "agent.py:solve";
  Rollout rollout(config, {9}, "worker-0", 123);
  Post post;
  const auto tell = [&](const auto& body) { rollout.on({"worker-0", 1}, body, {}, post); };
  const auto reported = [&] {
    rollout.tick({}, post);
    return post.sent<LeaseHeartbeat>().at(0).leases;
  };
  tell(Grant{kLease, {0, 3}, "generation-1", {5}});
  CHECK(reported().at(0).state == LeaseState::kInAgent);
  for (const std::int64_t call : {1, 2})
    tell(ModelCall{{kLease.value, call}, 4, 0, Array<Token>({1, 2})});
  CHECK(reported().empty());  // The server has yet to speak of the calls.
  tell(Generated{{kLease.value, 1}, completions_of({{4, 5, 9}}, {5})});
  tell(Reroute{kLease, "generation-0"});
  const std::vector<Generate> moved = post.sent<Generate>("generation-0");
  REQUIRE(moved.size() == 1);
  CHECK(moved[0].request.id == RequestId{kLease.value, 2});
  CHECK(reported().at(0).state == LeaseState::kScheduled);

  for (const Token token : {6, 7})
    tell(Generated{{kLease.value, 2}, completions_of({{token}}, {6})});
  CHECK(post.sent<CallAnswered>().size() == 2);
  tell(CallEnded{{kLease.value, 1}, 0, 2});  // A stop string has cut this answer short.
  tell(CallEnded{{kLease.value, 2}, 1, 1});
  tell(EpisodesEnded{kLease});
  Rewards rewards{1, 0};
  rewards.resize(config.sampling.group_size);
  tell(Scored{kLease, rewards, "", "", {}, {}});
  const TextGroup group = std::get<TextGroup>(post.sent<GroupReady>().at(0).group);
  CHECK(values_of(group.tree.tokens) == std::vector<Token>{1, 2, 4, 5, 6});
}

TEST_CASE("data sets take turns by their weights, also after a resume") {
  const std::vector<SourceRows> sources{{"a", 0, 7, 0.2}, {"b", 7, 3, 0.5}, {"c", 10, 40, 0.3}};
  PromptOrder order(sources, /*shuffle=*/true, /*seed=*/1);
  std::set<PromptId> seen;
  for (int drawn = 0, of_b = 0; drawn < 200;) {
    const PromptId prompt = order.next();
    REQUIRE(PromptOrder(sources, /*shuffle=*/true, /*seed=*/1, drawn++).next() == prompt);
    REQUIRE(seen.insert(prompt).second);
    of_b += prompt.row >= 7 && prompt.row < 10 ? 1 : 0;
    REQUIRE(std::abs(of_b - (0.5 * drawn)) <= 1);
  }
}

TEST_CASE("each epoch has every row once, in an order of its own") {
  PromptOrder order({{"", 0, 50}}, /*shuffle=*/true, /*seed=*/1);
  std::set<std::vector<std::int64_t>> orders;
  for (int epoch = 0; epoch < 3; ++epoch) {
    std::vector<std::int64_t> rows;
    for (int i = 0; i < 50; ++i) {
      const PromptId prompt = order.next();
      REQUIRE(prompt.epoch == epoch);
      rows.push_back(prompt.row);
    }
    CHECK(std::set(rows.begin(), rows.end()).size() == 50);
    orders.insert(rows);
  }
  CHECK(orders.size() == 3);
}

TEST_CASE("the built-in task pays for each digit in its place") {
  CHECK(reverse_task::text(reverse_task::prompt(7)) == "07=");
  CHECK(reverse_task::reward(47, std::vector<Token>{7, 4}) == 1);
  CHECK(reverse_task::reward(47, std::vector<Token>{7}) == 0.5);
}

TEST_CASE("a control task's actor is heard while idle, and plays every lease that it is granted") {
  ControlRollout rollout;
  Post post;
  rollout.tick({}, post);
  CHECK(post.sent<LeaseHeartbeat>().size() == 1);
  rollout.finished(Staged{StagedWeights{{4}, {}}}, {}, post);
  for (const std::int64_t lease : {1, 2})
    rollout.on({}, Grant{{lease}, {0, lease}, "", {5}}, {}, post);
  CHECK_FALSE(rollout.next_job());  // Its weights are too old.
  rollout.finished(Staged{StagedWeights{{5}, {}}}, {}, post);
  while (rollout.next_job()) rollout.finished(Collected{}, {}, post);
  CHECK(post.sent<GroupReady>().size() == 2);
}

}  // namespace
}  // namespace sluice
