#include "actors/generation/generation.h"

#include <algorithm>
#include <random>

#include "actors/manager/server_list.h"
#include "actors/protocol/names.h"
#include "tests/support/catch.h"
#include "tests/support/post.h"
#include "tests/support/requests.h"

namespace sluice {
namespace {

struct Fixture {
  explicit Fixture(const Pacing& pacing = {})
      : server({.cache_tokens = 1024}, {100, 100}, {}, pacing) {
    tell(LoadWeights{{{0}, {}}});
    swap_in();
  }
  template <class Body>
  void tell(const Body& body) {
    server.on({"rollout-0", 1}, body, {}, post);
  }
  void fetch() {
    const auto offer = std::get<FetchJob>(present(server.next_transfer_job())).weights;
    server.finished(Staged{StagedWeights{offer.version, {}}}, {}, post);
  }
  // Runs jobs until there are none, and returns the number of steps before the last swap.
  int run_all() {
    int steps = 0;
    int before_swap = 0;
    while (const auto job = server.next_job()) {
      if (const auto* weights = std::get_if<StagedWeights>(&*job)) {
        server.finished(WeightsSwapped{weights->version}, {}, post);
        before_swap = steps;
        continue;
      }
      const std::size_t draws = std::get<StepJob>(*job).plans.at(0).sample_requests.size();
      server.finished(TokensSampled{std::vector<SampledToken>(draws)}, {}, post);
      ++steps;
    }
    return before_swap;
  }
  void swap_in() {
    fetch();
    const auto weights = std::get<StagedWeights>(present(server.next_job()));
    server.finished(WeightsSwapped{weights.version}, {}, post);
  }
  TokensSampled start_step() {
    return {std::vector<SampledToken>(
        std::get<StepJob>(present(server.next_job())).plans.at(0).sample_requests.size())};
  }

  Generation server;
  Post post;
};

TEST_CASE_METHOD(Fixture, "an idle server has no job until work comes") {
  server.tick({}, post);
  CHECK_FALSE(server.next_job());
  tell(Generate{request_for(1, 3, 2, 1)});
  server.finished(start_step(), {}, post);
  CHECK(post.sent<Generated>("rollout-0").size() == 1);
  CHECK_FALSE(server.next_job());
}

TEST_CASE("an update's pause lasts until every sample that was decoding has a new token") {
  using std::chrono::milliseconds;
  Scheduler scheduler({.cache_tokens = 1024, .token_budget = 12}, {100, 100});
  UpdatePause pause;
  Instant now;
  const auto step = [&] {
    const StepPlan plan = present(scheduler.plan());
    const auto ended = pause.drew(scheduler.drawing(), now += milliseconds(1));
    static_cast<void>(scheduler.apply(std::vector<SampledToken>(plan.sample_requests.size())));
    return ended;
  };
  scheduler.set_version({0});
  REQUIRE_FALSE(scheduler.submit(request_for(1, 3, 3, 50)));
  for (int token = 0; token < 10; ++token) REQUIRE_FALSE(step());

  pause.swapped(scheduler.decoding());
  scheduler.set_version({1});
  // The prompt takes a step, and the samples' 30 tokens three more. The first draws in the first.
  for (int held_up = 0; held_up < 3; ++held_up) REQUIRE_FALSE(step());
  CHECK(step() == milliseconds(4));
  CHECK_FALSE(step());
}

TEST_CASE_METHOD(Fixture, "weights that come during a step are swapped in after it") {
  tell(Generate{request_for(1, 3, 1, 2)});
  const TokensSampled drawn = start_step();
  tell(LoadWeights{{{2}, {}}});
  tell(LoadWeights{{{1}, {}}});
  server.finished(drawn, {}, post);
  swap_in();
  server.finished(start_step(), {}, post);  // The prompt again, then the sample.
  server.finished(start_step(), {}, post);
  const VersionRange versions = post.sent<Generated>().at(0).completions.version_range();
  CHECK(versions.oldest == PolicyVersion{0});
  CHECK(versions.newest == PolicyVersion{2});
}

TEST_CASE("running groups finish on their weights if that is quicker than prefilling them again") {
  // 8 samples have 20 of their 30 tokens, so 162 tokens are at stake against 10 steps.
  const auto [pacing, waits] =
      GENERATE(std::pair(Pacing{}, true), std::pair(Pacing{.on_gpu = true}, false),
               std::pair(Pacing{.interrupt = true}, false), std::pair(Pacing{false, true}, true));
  Fixture fixture(pacing);
  fixture.tell(Generate{request_for(1, 10, 8, 30)});
  for (int step = 0; step < 20; ++step)
    fixture.server.finished(fixture.start_step(), {}, fixture.post);
  fixture.tell(LoadWeights{{{1}, {}}});
  fixture.fetch();
  fixture.tell(Generate{request_for(2, 3, 1, 1)});
  CHECK(fixture.run_all() == (waits ? 10 : 0));
  for (const Generated& done : fixture.post.sent<Generated>()) {
    const bool is_first = done.completions.lengths.size() == 8;
    CHECK(done.completions.version_range().newest == PolicyVersion{is_first && waits ? 0 : 1});
    CHECK(done.completions.prefill.repeated == (is_first && !waits ? 162 : 0));
  }
}

TEST_CASE("a sample is expected to end where recent ones did, until it has passed them") {
  Scheduler scheduler({.cache_tokens = 1024}, {100, 1000});
  const auto steps_left_after = [&](int steps) {
    while (steps-- > 0) {
      const std::size_t draws = present(scheduler.plan()).sample_requests.size();
      static_cast<void>(scheduler.apply(std::vector<SampledToken>(draws)));
    }
    return scheduler.running().steps_left;
  };
  scheduler.set_version({0});
  REQUIRE_FALSE(scheduler.submit(request_for(1, 3, 1, 20)));
  CHECK(steps_left_after(20) == 0);
  scheduler.set_version({1});
  REQUIRE_FALSE(scheduler.submit(request_for(2, 3, 1, 500)));
  CHECK(steps_left_after(5) == 15);
  CHECK(steps_left_after(15) == 480);
}

TEST_CASE_METHOD(Fixture, "a server whose samples all wait for tools takes new weights at once") {
  Request episode = request_for(1, 90, 8, 4);
  episode.max_turn_tokens = 1;
  tell(Generate{episode});
  server.finished(start_step(), {}, post);
  tell(LoadWeights{{{1}, {}}});
  swap_in();
  CHECK(post.sent<Serving>().back().version == PolicyVersion{1});
}

TEST_CASE_METHOD(Fixture, "decoding goes on while weights are on their way") {
  tell(Generate{request_for(1, 3, 1, 2)});
  tell(LoadWeights{{{1}, {}}});
  REQUIRE(server.next_transfer_job());
  server.finished(start_step(), {}, post);
  server.finished(start_step(), {}, post);
  CHECK(post.sent<Generated>().at(0).completions.version_range().newest == PolicyVersion{0});
}

TEST_CASE_METHOD(Fixture, "a request that is cancelled during its last step gets no reply") {
  tell(Generate{request_for(1, 3, 1, 1)});
  const TokensSampled drawn = start_step();
  tell(Cancel{{1}});
  server.finished(drawn, {}, post);
  CHECK(post.sent<Generated>().empty());
  CHECK_FALSE(server.next_job());
}

TEST_CASE_METHOD(Fixture, "a duplicate is refused, and the first goes on") {
  tell(Generate{request_for(1, 3, 2, 5)});
  tell(Generate{request_for(1, 3, 2, 5)});
  CHECK(post.sent<RequestRejected>().at(0).rejection.cause == Rejection::Cause::kDuplicateId);
  server.tick({}, post);
  CHECK(post.sent<Progress>("rollout-0").at(0).requests.at(0).tokens == 3 + (2 * 5));
}

TEST_CASE_METHOD(Fixture, "after a recovery a server waits for weights, and takes older ones") {
  tell(LoadWeights{{{7}, {}}});
  swap_in();
  server.recover(post);
  tell(Generate{request_for(1, 3, 1, 1)});
  CHECK_FALSE(server.next_job());
  tell(LoadWeights{{{5}, {}}});
  swap_in();
  server.finished(start_step(), {}, post);
  CHECK(post.sent<Generated>().at(0).completions.version_range().newest == PolicyVersion{5});
}

TEST_CASE("after 1,000 quick updates with random delays, every server is on the last") {
  std::mt19937 random(GENERATE(range(0, 5)));
  ServerList list({.servers = {generation_name(0), generation_name(1), generation_name(2)}});
  std::vector servers(3, Generation({.cache_tokens = 64}, {100, 100}, {}));
  std::vector<std::optional<PublishedWeights>> loading(3);
  std::vector<std::pair<int, LoadWeights>> on_the_way;
  Post post;
  PolicyVersion newest;
  int missed = 0;
  for (int moment = 0; moment < 3000; ++moment) {
    if (moment <= 1000) list.publish({newest = {moment}, {}}, post);
    const int i = static_cast<int>(random() % 3);
    for (const LoadWeights& load : post.sent<LoadWeights>(generation_name(i))) {
      on_the_way.emplace_back(i, load);
    }
    std::ranges::shuffle(on_the_way, random);
    for (auto count = random() % 7; count > 0 && !on_the_way.empty(); --count) {
      servers[on_the_way.back().first].on({}, on_the_way.back().second, {}, post);
      on_the_way.pop_back();
    }
    if (const auto weights = std::exchange(loading[i], std::nullopt)) {
      const bool gone = weights->version < newest && random() % 2 == 0;
      missed += gone ? 1 : 0;
      servers[i].finished(gone ? Staged{} : Staged{StagedWeights{weights->version, {}}}, {}, post);
    }
    if (const auto job = servers[i].next_job()) {
      servers[i].finished(WeightsSwapped{std::get<StagedWeights>(*job).version}, {}, post);
    }
    if (const auto job = servers[i].next_transfer_job())
      loading[i] = std::get<FetchJob>(*job).weights;
    servers[i].tick({}, post);
    list.on_report({generation_name(i)}, post.sent<Serving>().back().version, {}, post);
  }
  CHECK(missed > 100);
  CHECK(list.served() == PolicyVersion{1000});
  CHECK_FALSE(list.first_stale_server());
}

}  // namespace
}  // namespace sluice
