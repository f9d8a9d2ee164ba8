#include "runtime/cluster/placer.h"

#include "tests/support/catch.h"

namespace sluice {
namespace {

struct Fixture {
  using Amounts = std::map<std::string, double>;

  void host(const std::string& name, const Amounts& amounts) {
    placer.add_host(name, {Resources(amounts)});
  }
  static Demand needs(const Amounts& amounts, const char* kind = "rollout") {
    return {kind, Resources(amounts)};
  }
  static Demand silent() {
    return {.kind = "rollout", .amounts = Resources({{kCpus, 1}}), .may_oversubscribe = true};
  }
  // The host, or "" if it waits.
  std::string place(const Demand& demand) {
    const std::string name = std::to_string(actors++);
    placer.place(name, demand);
    return host_of(name);
  }
  [[nodiscard]] std::string host_of(const std::string& actor) const {
    return placer.device_of(actor).value_or(DeviceAssignment()).host;
  }

  Placer placer;
  int actors = 0;
};

TEST_CASE_METHOD(Fixture, "a named resource decides the host, until it is used up") {
  host("head", {{kCpus, 8}});
  host("second", {{kCpus, 8}, {"learner_pool", 4}});
  host("third", {{kCpus, 8}, {"decoy_pool", 4}});
  const Demand learner = needs({{kCpus, 1}, {"learner_pool", 2}});
  CHECK(place(learner) == "second");
  CHECK(place(learner) == "second");
  CHECK(place(learner).empty());
  CHECK(placer.why_not(learner) ==
        "head offers no learner_pool; second has 0 of 4 learner_pool free; third offers no "
        "learner_pool");
  placer.release("0");
  CHECK(place(learner) == "second");
}

TEST_CASE_METHOD(Fixture, "fractions add up exactly") {
  host("head", {{"label", 1}});
  for (int i = 0; i < 1000; ++i) REQUIRE(place(needs({{"label", 0.001}})) == "head");
  CHECK(place(needs({{"label", 0.0001}})).empty());
  for (int i = 0; i < 1000; ++i) placer.release(std::to_string(i));
  CHECK(placer.hosts().at("head").used.all().empty());
}

TEST_CASE_METHOD(Fixture, "the least loaded host comes first, and then one with the model") {
  host("head", {});
  host("a", {{kCpus, 4}, {"pin", 1}});
  host("b", {{kCpus, 4}, {"other_pin", 1}});
  Demand server = needs({{kCpus, 1}, {"other_pin", 1}}, "generation");
  server.holds_model = true;
  REQUIRE(place(server) == "b");
  CHECK(place(needs({{kCpus, 1}})) == "a");
  CHECK(place(needs({{kCpus, 1}})) == "b");
  CHECK(place(needs({{kCpus, 1}})) == "a");
}

TEST_CASE_METHOD(Fixture, "the head is oversubscribed, and relieved when there is room") {
  host("head", {{kCpus, 1}});
  for (int i = 0; i < 3; ++i) CHECK(place(silent()) == "head");
  CHECK(place(needs({{kCpus, 1}})).empty());
  CHECK_FALSE(placer.relocate("1"));
  host("node", {{kCpus, 1}});
  CHECK(placer.relocate("1"));
  CHECK(host_of("1") == "node");
  CHECK_FALSE(placer.relocate("2"));
  placer.release("0");
  CHECK(placer.relocate("2"));
  CHECK(host_of("2") == "head");
}

TEST_CASE_METHOD(Fixture, "a head that offers no CPUs is left alone") {
  host("head", {});
  CHECK(place(silent()).empty());
}

TEST_CASE_METHOD(Fixture, "shares of a GPU never span two") {
  host("head", {{kGpus, 2}});
  const Demand share = needs({{kGpus, 0.6}});
  place(share);
  place(share);
  CHECK(present(placer.device_of("0")).gpu != present(placer.device_of("1")).gpu);
  CHECK(place(share).empty());
  CHECK(placer.why_not(share) == "head has no GPU with room");
  CHECK(place(needs({{kGpus, 0.4}})) == "head");
}

TEST_CASE_METHOD(Fixture, "actors that fit anywhere make way for one that fits only there") {
  host("head", {{kCpus, 1}});
  host("pool", {{kCpus, 2}, {"learner_pool", 1}});
  for (int i = 0; i < 3; ++i) place(silent());
  REQUIRE(placer.hosts().at("pool").tenants.size() == 2);
  CHECK_FALSE(placer.place_by_displacing("big", needs({{kCpus, 3}}, "learner")));
  CHECK(placer.place_by_displacing("it", needs({{kCpus, 1}, {"learner_pool", 1}}, "learner")));
  CHECK(host_of("it") == "pool");
  CHECK(placer.hosts().at("pool").tenants.size() == 2);
  CHECK(placer.hosts().at("head").tenants.size() == 2);
}

TEST_CASE_METHOD(Fixture, "a host without the trial's folder takes no learner, and says so") {
  host("head", {});
  placer.add_host("far", {Resources({{kCpus, 4}}), {}, "/runs/e/t"});
  Demand learner = needs({{kCpus, 1}}, "learner");
  learner.needs_files = true;
  CHECK(place(learner).empty());
  CHECK(placer.why_not(learner) == "far does not see /runs/e/t; head offers no cpus");
  CHECK(place(needs({{kCpus, 1}})) == "far");
}

}  // namespace
}  // namespace sluice
