#include "actors/protocol/names.h"
#include "actors/supervisor/node_agent.h"
#include "actors/supervisor/supervisor.h"
#include "tests/support/catch.h"
#include "tests/support/post.h"
#include "tests/support/quiet_reporter.h"
#include "tests/support/temporary_folder.h"

namespace sluice {
namespace {

using namespace std::chrono_literals;

// A training trial whose rollout actors need a resource that the head lacks.
struct Fixture {
  Fixture() {
    post.enter(supervisor.origin().recovery);
    supervisor.tick(now, post);
    supervisor.on({}, Restored{}, now, post);
  }
  static Config open_trial() {
    Config config;
    config.gate.steps = 3;
    config.cluster.listen = "auto";
    config.rollout_needs.named["far"] = 1;
    config.deadlines.startup = 1000h;
    return config;
  }

  EndpointMessage knock(const std::string& name, const std::string& relay, bool any_name = false) {
    return supervisor.admit({name, any_name, relay, {Resources({{kCpus, 1}, {"far", 1}})}}, now,
                            post);
  }
  ActorId join(const std::string& name) {
    ActorId agent = std::get<Admitted>(knock(name, "tcp://" + name + ":1")).agent;
    report(agent, {.revision = 1});
    return agent;
  }
  DesiredState orders_for(const ActorId& agent) {
    supervisor.tick(now, post);
    return post.sent<DesiredState>(agent.name).back();
  }
  void report(const ActorId& agent, const HostReport& body = {}) {
    supervisor.on(agent, body, now, post);
  }

  TemporaryFolder folder;
  History history{real_disk(), TrialFolder(folder.path()), {{3}, 10, 2}};
  QuietReporter reporter;
  Supervisor supervisor{open_trial(), {}, history, reporter, reporter};
  Post post;
  Instant now;
};

TEST_CASE_METHOD(Fixture, "an actor that no host fits waits with its reason, but not for ever") {
  supervisor.tick(now += 1h, post);
  CHECK(mentions(reporter.status.wait.what, "It needs cpus=1, far=1, but local offers no far"));
  CHECK(reporter.status.actors.back().health == Health::kWaiting);
  supervisor.tick(now += 6h, post);
  supervisor.on({}, Stopped{}, now, post);
  CHECK(mentions(present(supervisor.termination()).cause, "within 6h (deadlines.placement)"));
}

TEST_CASE_METHOD(Fixture, "a silent host's actor is placed again, and no prompt is blamed") {
  const ActorId first = join("a");
  const ActorId old = orders_for(first).actors.at(0).actor;
  const ActorId second = join("b");
  now += 61s;
  report(second);
  const ActorId successor = orders_for(second).actors.at(0).actor;
  CHECK(successor.start > old.start);
  const Lost lost = post.sent<Lost>(kManager).at(0);
  CHECK((lost.actor == old && !lost.by_a_prompt));
  report(first, {.processes = {{successor, 1, ExitInfo{"a stale word"}}}});
  CHECK(orders_for(second).actors.at(0).actor == successor);
}

TEST_CASE_METHOD(Fixture, "a host that the launcher cannot reach gets no actor") {
  const ActorId agent = std::get<Admitted>(knock("a", "tcp://a:1")).agent;
  report(agent);
  CHECK(orders_for(agent).actors.empty());
  CHECK(mentions(reporter.status.wait.what, "a has had no message from the launcher"));
}

TEST_CASE_METHOD(Fixture, "a name belongs to one host, until that falls silent") {
  const ActorId first = join("a");
  CHECK(join("a") == first);
  CHECK(std::holds_alternative<Refused>(knock("a", "tcp://b:1")));
  CHECK(std::holds_alternative<Refused>(knock("local", "tcp://b:1")));
  now += 2s;
  CHECK(std::get<Admitted>(knock("a", "tcp://b:1", /*any_name=*/true)).agent.name == "agent-a-2");
  CHECK(std::get<Admitted>(knock("a", "tcp://a:2", /*any_name=*/true)).agent > first);
  CHECK(mentions(reporter.notes, "The host a has started anew"));
}

TEST_CASE_METHOD(Fixture, "a host that leaves is let go only once its actor holds nothing") {
  const ActorId agent = join("a");
  const ActorId rollout = orders_for(agent).actors.at(0).actor;
  report(agent, {.leaving = true});
  CHECK_FALSE(orders_for(agent).shut_down);
  CHECK(post.sent<LiveSettings>(kManager).back().draining == std::set{rollout});
  supervisor.on({}, Waiting{{}, {}, {}, {rollout}}, now, post);
  CHECK(orders_for(agent).shut_down);
}

TEST_CASE_METHOD(Fixture,
                 "a host that cannot start an actor is passed over, and the trial goes on") {
  const ActorId broken = join("a");
  const ActorId rollout = orders_for(broken).actors.at(0).actor;
  report(broken, {.processes = {{rollout, 1, ExitInfo{"no such package", true, true}}}});
  CHECK(orders_for(broken).actors.empty());
  CHECK(mentions(reporter.status.wait.what, "a could not run one: no such package"));
  for (int i = 0; i < 20; ++i) {
    const ActorId agent = join("b" + std::to_string(i));
    const ActorId next = orders_for(agent).actors.at(0).actor;
    report(agent, {.processes = {{next, 1, ExitInfo{"no such package", true, true}}}});
  }
  CHECK(orders_for(join("c")).actors.size() == 1);
}

TEST_CASE_METHOD(Fixture, "a host goes to the actor that fits only there") {
  Config config = open_trial();
  config.learner_needs.cpus = 1;
  Inputs inputs;
  inputs.host.capacity = {};
  Deployment deployment(config, inputs, reporter, reporter);
  deployment.add_host("a", {"a", false, "a", {Resources({{kCpus, 1}, {"far", 1}})}}, {}, now);
  deployment.heard("a", {.revision = 1}, now);
  deployment.arrange(now, post);
  CHECK(deployment.placed(Role::kRollout).size() == 1);
}

TEST_CASE("an agent runs what its newest orders say, and nothing once they cease") {
  QuietReporter host;
  Post post;
  NodeAgent agent(host, 1min);
  const Instant start;
  const auto order = [&](std::int64_t revision, const ActorId& actor) {
    agent.on({}, DesiredState{revision, {{actor, {}}}, Routes{}}, start, post);
  };
  order(2, {"rollout-0", 2});
  order(1, {"rollout-0", 1});
  order(3, {"rollout-0", 2});
  CHECK(host.starts == 1);
  order(4, {"rollout-1", 3});
  CHECK(host.current == std::map<std::string, ActorId>{{"rollout-1", {"rollout-1", 3}}});
  agent.tick(start + 61s, post);
  CHECK(host.current.empty());
  CHECK(agent.disconnect_reason() == NodeAgent::DisconnectReason::kCutOff);
}

}  // namespace
}  // namespace sluice
