#include "actors/learner/learner.h"

#include "learner/loss/advantages.h"
#include "learner/options.h"
#include "learner/text/packing.h"
#include "tests/support/catch.h"
#include "tests/support/groups.h"
#include "tests/support/post.h"

namespace sluice {
namespace {

using Ids = std::vector<std::int64_t>;

TextGroup two_samples() { return group_of({1, 2, 3}, {{4, 5, 6}, {7, 8}}, {1, 0}); }

void load(Learner& learner, Post& post) {
  learner.on({}, Restore{}, {}, post);
  REQUIRE(learner.next_job());
  learner.finished(Loaded{}, {}, post);
}

TEST_CASE("advantages use the sample deviation") {
  CHECK_THAT(present(group_advantages({1, 0, 0, 0}, Advantage::kStandardized)[0]),
             near(0.75 / (0.5 + 1e-6), 1e-12));
}

TEST_CASE("a failed reward is not a zero: no advantage is positive") {
  CHECK(group_advantages({-1, -1, std::nullopt, -1}, Advantage::kStandardized) ==
        Rewards{0, 0, std::nullopt, 0});
}

TEST_CASE("equal rewards have no advantage, even if their sum rounds") {
  CHECK(group_advantages(Rewards(3, 1e9 + 0.1), Advantage::kStandardized) == Rewards(3, 0));
}

TEST_CASE("a pack has each prompt once, no padding, and no failed sample") {
  const std::vector<Group> groups{
      group_of({1, 2, 3}, {{4, 5, 6}, {9, 9}, {7}}, {1, std::nullopt, 0})};
  const MicroBatch micro = pack_groups(groups, 100, {}).first;
  CHECK(micro.batch.tokens == Ids{1, 2, 3, 4, 5});
  CHECK(micro.batch.positions == Ids{0, 1, 2, 3, 4});
  CHECK(micro.rows == Ids{2, 3, 4, 2});
  CHECK(micro.targets == Ids{4, 5, 6, 7});
  CHECK(packed_size(groups[0]) == 5);
}

TEST_CASE("a skipped sample has no rows, but counts in the divisor") {
  TextGroup mixed = group_of({1, 2}, {{4, 5}, {6, 7, 8}, {9}}, {0, 1, 2});
  TextGroup uniform = group_of({3}, {{4, 5}, {6}, {7}}, {1, std::nullopt, 1});
  for (TextGroup* group : {&mixed, &uniform})
    group->skipped = samples_without_advantage(group->rewards);
  const Pack pack = pack_groups(std::vector<Group>{uniform, mixed}, 3, {});
  CHECK(pack.first.batch.tokens == Ids{1, 2, 4});
  CHECK(pack.first.targets == Ids{4, 5, 9});
  CHECK(pack.divisor == 6 + 3);

  const Pack nothing = pack_groups(std::vector<Group>{uniform}, 3, {});
  CHECK(nothing.first.is_padding);
  CHECK(nothing.divisor == 3);
}

TEST_CASE("a group over the budget still has its prompt once") {
  const Pack pack = pack_groups(std::vector<Group>{two_samples()}, 2, {});
  CHECK(pack.first.batch.tokens == Ids{1, 2, 3});
  REQUIRE(pack.rest.size() == 2);
  CHECK(pack.rest[1].batch.tokens == Ids{7});
  CHECK(pack.rest[1].batch.spans.at(0).context.slots() == Ids{0, 1, 2, 3});
}

TEST_CASE("the rate warms up, then follows its schedule") {
  OptimizerOptions options{.lr = 1, .warmup_steps = 2};
  const auto rate = [&](int step) { return options.rate_at({step}, {6}); };
  CHECK(std::vector{rate(1), rate(2), rate(6)} == std::vector{0.5, 1.0, 1.0});
  options.schedule = Schedule::kLinear;
  CHECK(std::vector{rate(3), rate(5), rate(6)} == std::vector{1.0, 0.5, 0.25});
  options.schedule = Schedule::kCosine;
  options.min_lr_ratio = 0.1;
  CHECK_THAT(rate(4), near(0.1 + (0.9 * 0.853553), 1e-6));
}

TEST_CASE("the learner starts early, within its token budget") {
  Learner learner({.micro_batch_tokens = 12});
  Post post;
  load(learner, post);
  static_cast<void>(post.take());
  for (int lease = 1; lease <= 4; ++lease) {
    learner.on({}, GroupReady{{lease}, {}, two_samples(), {}, {}}, {}, post);
  }
  const auto next_size = [&] {
    return std::get<AccumulateJob>(present(learner.next_job())).groups.size();
  };
  CHECK_FALSE(learner.next_job());
  learner.on({}, Train{{1}, {{1}, {2}, {3}}, false}, {}, post);
  CHECK(next_size() == 2);
  CHECK(next_size() == 1);
  CHECK_FALSE(learner.next_job());
  learner.on({}, Train{{1}, {{4}}, true}, {}, post);
  CHECK(next_size() == 1);
  learner.finished(Accumulated{}, {}, post);
  CHECK(std::get<UpdateJob>(present(learner.next_job())).step == Step{1});

  SECTION("and publishes the step") {
    learner.finished(Updated{{.tokens = 20, .loss = 2, .divisor = 20}, 1, 1, Offer{}}, {}, post);
    const Metrics metrics = post.sent<Published>().at(0).summary.metrics;
    CHECK(metrics.at("loss") == 0.1);
    CHECK_THAT(metrics.at("reward"), near(0.5, 1e-12));
  }
  SECTION("but does not publish one that is not finite") {
    learner.finished(Updated{}, {}, post);
    CHECK(post.sent<Published>().empty());
    CHECK(post.sent<StepNotFinite>().at(0).step == Step{1});
  }
}

TEST_CASE("each minibatch is shared out evenly, and a stop gives the step up") {
  Learner learner({.micro_batch_tokens = 100, .ranks = 2, .minibatches = 2});
  Post post;
  load(learner, post);
  learner.on({"learner-1"}, ShardLoaded{}, {}, post);
  for (int lease = 1; lease <= 4; ++lease) {
    learner.on({}, GroupReady{{lease}, {0, lease}, two_samples(), {}, {}}, {}, post);
  }
  learner.on({}, Train{{1}, {{1}, {2}, {3}}, false}, {}, post);
  CHECK_FALSE(learner.next_job());
  learner.on({}, Train{{1}, {{4}}, true}, {}, post);
  learner.on({"learner-1"}, ReadyToUpdate{}, {}, post);
  const auto job = std::get<UpdateJob>(present(learner.next_job()));
  CHECK(job.minibatches == std::vector{0, 1});
  CHECK(post.sent<Update>("learner-1").at(0).minibatches == std::vector{0, 1});

  learner.on({}, StopTraining{}, {}, post);
  CHECK(job.give_up.stop_requested());
  learner.finished(Updated{}, {}, post);
  CHECK(post.sent<StepNotFinite>().empty());
  CHECK(post.sent<Stopped>().size() == 1);
}

TEST_CASE("a batch is shared out by tokens, and the update waits until every rank is ready") {
  Learner learner({.micro_batch_tokens = 100, .ranks = 2});
  Post post;
  load(learner, post);
  learner.on({"learner-1"}, ShardLoaded{}, {}, post);
  for (int lease = 1; lease <= 4; ++lease) {
    const TextGroup group =
        lease == 3 ? group_of(std::vector(20, 1), {{1}, {2}}, {1, 0}) : two_samples();
    learner.on({}, GroupReady{{lease}, {}, group, {}, {}}, {}, post);
  }
  learner.on({}, Train{{1}, {{1}, {2}, {3}, {4}}, true}, {}, post);
  CHECK(post.sent<AssignGroup>("learner-1").size() == 3);
  CHECK_FALSE(learner.next_job());
  learner.tick({}, post);
  CHECK(present(post.sent<LearnerWaitReport>().at(0).learning).what == "learner-1 to train step 1");
  learner.on({"learner-1"}, ReadyToUpdate{}, {}, post);
  const Group kept = std::get<UpdateJob>(present(learner.next_job())).last_pack.at(0);
  CHECK(std::get<TextGroup>(kept).tree.segments.at(0).length == 20);
  CHECK(post.sent<Update>("learner-1").at(0).group_rank.rank == 1);
}

TEST_CASE("the learner says when it has caught up, also if a group went to another rank") {
  Learner learner({.micro_batch_tokens = 100, .last_step = {9}, .ranks = 2});
  Post post;
  load(learner, post);
  const auto train = [&](LeaseId lease) {
    learner.on({}, GroupReady{lease, {}, two_samples(), {}, {}}, {}, post);
    learner.on({}, Train{{1}, {lease}, false}, {}, post);
  };
  train({1});
  REQUIRE(learner.next_job());
  CHECK(post.sent<CaughtUp>().empty());
  learner.finished(Accumulated{}, {}, post);
  CHECK(post.sent<CaughtUp>().at(0).groups == 1);
  train({2});
  CHECK(post.sent<CaughtUp>().at(0).groups == 2);
}

TEST_CASE("the learner trains while a checkpoint is written, but not past the next") {
  Learner learner({100, {.every = 1}, Step{10}});
  Post post;
  load(learner, post);
  const auto next_is = [&]<class Job>(const Job&) {
    return std::holds_alternative<Job>(present(learner.next_job()));
  };
  const auto send_batch = [&](int step) {
    learner.on({}, GroupReady{{step}, {}, two_samples(), {}, {}}, {}, post);
    learner.on({}, Train{{step}, {{step}}, true}, {}, post);
    REQUIRE(next_is(AccumulateJob{}));
    learner.finished(Accumulated{}, {}, post);
  };
  for (int step = 1; step <= 2; ++step) {
    send_batch(step);
    REQUIRE(next_is(UpdateJob{}));
    learner.finished(Updated{{.tokens = 1}, 1, 1, Offer{}}, {}, post);
    if (step == 2) break;
    REQUIRE(next_is(SnapshotJob{}));
    learner.finished(SnapshotTaken{}, {}, post);
    CHECK(learner.next_background_job());
  }
  send_batch(3);
  CHECK_FALSE(learner.next_job());
  learner.on({}, Committed{}, {}, post);
  CHECK(next_is(SnapshotJob{}));
}

TEST_CASE("a state too large to copy is written before the next update, and the wait is reported") {
  using namespace std::chrono_literals;
  Learner learner({.micro_batch_tokens = 100,
                   .checkpoint = {.every = 1},
                   .last_step = {10},
                   .waits_for_checkpoint = true});
  Post post;
  load(learner, post);
  const auto send_batch = [&](int step) {
    learner.on({}, GroupReady{{step}, {}, two_samples(), {}, {}}, {}, post);
    learner.on({}, Train{{step}, {{step}}, true}, {}, post);
    REQUIRE(learner.next_job());
    learner.finished(Accumulated{}, {}, post);
  };
  const Updated updated{{.tokens = 1}, 1, 1, Offer{}};
  send_batch(1);
  REQUIRE(learner.next_job());
  learner.finished(updated, {}, post);
  REQUIRE(learner.next_job());
  learner.finished(SnapshotTaken{nullptr, 2}, {}, post);
  send_batch(2);
  for (int part = 0; part < 2; ++part) {
    CHECK_FALSE(learner.next_job());
    REQUIRE(learner.next_background_job());
    learner.finished(Written{}, Instant(3s), post);
  }
  CHECK(std::holds_alternative<UpdateJob>(present(learner.next_job())));
  learner.finished(updated, Instant(4s), post);
  CHECK(post.sent<Published>().back().summary.metrics.at("checkpoint_wait") == 3);
}

}  // namespace
}  // namespace sluice
