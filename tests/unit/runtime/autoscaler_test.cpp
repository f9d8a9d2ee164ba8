#include "runtime/cluster/autoscaler.h"

#include "actors/supervisor/rollout_scaler.h"
#include "tests/support/catch.h"

namespace sluice {
namespace {

using namespace std::chrono_literals;

// A head of 2 CPUs, and a cloud that does at once what it is asked.
struct Fixture {
  using Counts = std::map<std::string, int>;

  Fixture() { placer.add_host("head", {Resources({{kCpus, 2}})}); }
  void use(std::vector<NodeType> all) {
    types = all;
    autoscaler = Autoscaler({std::move(all), 1s, 10s, 60s});
  }
  static NodeType type(const char* name, double cpus, double gpus, int min = 0, int max = 2) {
    return {name, {cpus, gpus, {}, {}}, min, max};
  }
  void want(double cpus, double gpus = 0) {
    unmet.push_back({"rollout", Resources({{kCpus, cpus}, {kGpus, gpus}})});
  }

  std::optional<Resize> round() {
    autoscaler.tick(now += 1s);
    REQUIRE(std::holds_alternative<ListNodes>(present(autoscaler.next_job())));
    autoscaler.finished(NodeList{nodes}, {placer, busy, unmet}, now);
    const std::optional<NodeJob> job = autoscaler.next_job();
    REQUIRE_FALSE(autoscaler.next_job());
    if (!job) return std::nullopt;
    const auto& request = std::get<Resize>(*job);
    std::erase_if(nodes,
                  [&](const Node& node) { return std::ranges::count(request.remove, node.name); });
    Resized resized;
    for (const auto& [name, count] : request.counts) {
      while (std::ranges::count(nodes, name, &Node::type) < count) {
        nodes.push_back(
            resized.started.emplace_back(Node{name + std::to_string(++started), name, true}));
      }
    }
    autoscaler.finished(resized, now);
    return request;
  }
  void join_all() {
    for (const Node& node : nodes) {
      placer.add_host(node.name,
                      {std::ranges::find(types, node.type, &NodeType::name)->resources.amounts()});
      autoscaler.joined(node.name, now);
      busy.insert(node.name);
    }
    unmet.clear();
  }

  std::vector<NodeType> types{type("gpu", 2, 1), type("cpu", 4, 0)};
  Autoscaler autoscaler{{types, 1s, 10s, 60s}};
  Placer placer;
  std::vector<Node> nodes;
  std::set<std::string> busy;
  std::vector<Demand> unmet;
  Instant now;
  int started = 0;
};

TEST_CASE_METHOD(Fixture, "a node that has joined, but takes no actor yet, is not added twice") {
  want(1, 1);
  REQUIRE(round());
  placer.add_host("gpu1", {types[0].resources.amounts()}, /*reached=*/false);
  autoscaler.joined("gpu1", now);
  CHECK_FALSE(round());
}

TEST_CASE_METHOD(Fixture, "each need adds its type of node, once, and idle nodes go") {
  CHECK_FALSE(round());
  want(1, 1);
  CHECK(present(round()).counts == Counts{{"cpu", 0}, {"gpu", 1}});
  want(3);
  CHECK(present(round()).counts == Counts{{"cpu", 1}, {"gpu", 1}});
  CHECK_FALSE(round());
  join_all();
  for (int i = 0; i < 30; ++i) CHECK_FALSE(round());
  busy.clear();
  for (int i = 0; i < 9; ++i) CHECK_FALSE(round());
  const Resize last = present(round());
  CHECK(last.counts == Counts{{"cpu", 0}, {"gpu", 0}});
  CHECK(last.remove == std::vector<std::string>{"cpu2", "gpu1"});
}

TEST_CASE_METHOD(Fixture, "work without a GPU gets no GPU node, even when the others run out") {
  for (int i = 0; i < 20; ++i) want(1);
  CHECK(present(round()).counts == Counts{{"cpu", 2}, {"gpu", 0}});
  join_all();
  want(1);
  CHECK_FALSE(round());
  CHECK(autoscaler.describe_plan(unmet[0]) == "The node types that fit it are at their max");
}

TEST_CASE_METHOD(Fixture, "a GPU node serves if nothing else fits, and none if nothing does") {
  use({type("gpu", 16, 1), type("cpu", 4, 0)});
  want(64);
  CHECK_FALSE(round());
  CHECK(autoscaler.describe_plan(unmet[0]) == "No type in cluster.node_types fits it");
  want(8);
  CHECK(present(round()).counts == Counts{{"cpu", 0}, {"gpu", 1}});
}

TEST_CASE_METHOD(Fixture, "the cheapest type is the smallest, unless there are costs") {
  std::vector all{type("large", 8, 0), type("small", 2, 0)};
  const bool priced = GENERATE(false, true);
  if (priced) std::tie(all[0].cost, all[1].cost) = std::pair(1, 5);
  use(all);
  want(1);
  CHECK(present(round()).counts.at(priced ? "large" : "small") == 1);
}

TEST_CASE_METHOD(Fixture, "the minimum is kept, and a lost node is replaced in one request") {
  use({type("cpu", 4, 0, 1)});
  round();
  join_all();
  busy.clear();
  for (int i = 0; i < 30; ++i) CHECK_FALSE(round());
  placer.remove_host("cpu1");
  const Resize request = present(round());
  CHECK(request.remove == std::vector<std::string>{"cpu1"});
  CHECK(request.counts == Counts{{"cpu", 1}});
}

TEST_CASE_METHOD(Fixture, "a queued node is waited for, and one that never joins is not") {
  want(3);
  round();
  nodes[0].running = false;
  for (int i = 0; i < 200; ++i) CHECK_FALSE(round());
  CHECK(autoscaler.describe_plan(unmet[0]) == "The node cpu1 is queued");
  nodes[0].running = true;
  for (int i = 0; i < 61; ++i) CHECK_FALSE(round());
  CHECK(present(round()).remove.size() == 1);
}

TEST_CASE_METHOD(Fixture, "a queued node that is no longer needed is called off") {
  want(3);
  round();
  nodes[0].running = false;
  unmet.clear();
  CHECK(present(round()).remove == std::vector<std::string>{"cpu1"});
}

TEST_CASE_METHOD(Fixture, "nodes that keep ending before they join are given up") {
  want(3);
  for (int i = 0; i < 100 && !autoscaler.fatal_error(); ++i) {
    round();
    nodes.clear();
  }
  CHECK(started == 4);
  CHECK(mentions(present(autoscaler.fatal_error()), "ended before it joined"));
}

TEST_CASE_METHOD(Fixture, "what an earlier launch left is removed") {
  nodes.push_back({"old", "", true});
  CHECK(present(round()).remove == std::vector<std::string>{"old"});
}

TEST_CASE("the number of rollout actors settles at the least that keeps the learner busy") {
  Config config;
  config.rollout_max_count = 16;
  RolloutScaler scaler(config);
  int needed = 6;
  const auto windows_starved = [&](int windows) {
    int starved = 0;
    for (int window = 0; window < windows; ++window) {
      const bool waits = scaler.count() < needed;
      for (Duration time{}; time < config.cluster.idle_timeout; time += kTick) scaler.sample(waits);
      scaler.step_ended();
      starved += waits ? 1 : 0;
    }
    return starved;
  };
  CHECK(windows_starved(10) <= 6);
  CHECK(windows_starved(200) <= 3);
  CHECK(scaler.count() == 6);
  needed = 100;
  windows_starved(10);
  CHECK(scaler.count() == 16);
  needed = 1;
  windows_starved(20000);
  CHECK(scaler.count() == 1);
}

}  // namespace
}  // namespace sluice
