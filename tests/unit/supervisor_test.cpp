#include "actors/supervisor/supervisor.h"

#include "actors/protocol/names.h"
#include "actors/supervisor/blocking_actor.h"
#include "learner/jobs.h"
#include "runtime/actor/driver.h"
#include "tests/support/catch.h"
#include "tests/support/post.h"
#include "tests/support/quiet_reporter.h"
#include "tests/support/temporary_folder.h"

namespace sluice {
namespace {

using namespace std::chrono_literals;

// A trial of three steps, which has trained one.
struct Fixture {
  Fixture() {
    post.enter(supervisor.origin().recovery);
    supervisor.tick(now, post);
    restore(0);
    train(1);
  }
  static Config three_steps() {
    Config config;
    config.gate.steps = 3;
    return config;
  }
  template <class Body>
  void tell(const Body& body) {
    supervisor.on({}, body, now, post);
  }
  void restore(int step) {
    REQUIRE(post.sent<Restore>(kLearner).at(0).step == Step{step});
    tell(Restored{{{step}, {}}});
  }
  void train(int step) { tell(StepTrained{{{step}, {}, {}}, {}}); }
  void write(int step) {
    fs::create_directory(
        CheckpointStore(real_disk(), trial.checkpoints()).staging(post.recovery()));
    tell(TensorsWritten{{step}, {}});
  }
  void stop_at(int step) {
    REQUIRE(post.sent<StopTraining>(kLearner).size() == 1);
    tell(Stopped{{step}});
    REQUIRE_FALSE(supervisor.termination());
    write(step);
  }
  void kill(const std::string& name, const ExitInfo& death = {"it died"}) {
    supervisor.died(ActorId(reporter.current.at(name)), death, now, post);
  }
  Duration wait_for(const std::string& name) {
    const Instant start = now;
    while (!reporter.current.contains(name)) supervisor.tick(now += 100ms, post);
    return now - start;
  }
  [[nodiscard]] Termination termination() const { return present(supervisor.termination()); }

  TemporaryFolder folder;
  TrialFolder trial{folder.path()};
  History history{real_disk(), trial, {{3}, 10, 2}};
  QuietReporter reporter;
  Supervisor supervisor{three_steps(), {}, history, reporter, reporter};
  Post post;
  Instant now;
};

TEST_CASE_METHOD(Fixture, "a trial is finished once its last step is committed, and no sooner") {
  write(1);
  train(2);
  train(3);
  CHECK_FALSE(supervisor.termination());
  kill(kLearner);
  restore(1);
  train(2);
  write(3);  // The tensors may come before the step's rows.
  CHECK_FALSE(supervisor.termination());
  train(3);
  CHECK(termination().ending == Ending::kFinished);
}

TEST_CASE_METHOD(Fixture, "only the actor that died is started again") {
  const std::string name = GENERATE("manager", "learner-0", "generation-0", "rollout-0");
  const bool recovers = name == kManager || name == kLearner;
  kill(name);
  CHECK(reporter.starts == 5);
  CHECK(post.recovery() == Recovery{recovers ? 2 : 1});
  CHECK(post.sent<Lost>(kManager).size() == (recovers ? 0 : 1));
}

TEST_CASE_METHOD(Fixture, "restarts back off, and then the trial fails with the first cause") {
  std::vector<int> waits;
  for (int restart = 0; restart < 10; ++restart) {
    kill("generation-0", {restart == 0 ? "the cause" : "a symptom"});
    waits.push_back(static_cast<int>(wait_for("generation-0") / 1ms));
  }
  CHECK(waits == std::vector{0, 100, 200, 400, 800, 1600, 3200, 5000, 5000, 5000});
  kill("generation-0", {"a symptom"});
  tell(FatalError{"another symptom"});
  stop_at(1);
  CHECK(termination().cause ==
        "the cause\ngeneration-0 was replaced 10 times (restarts.max), and no work came of it");
  CHECK(history.committed() == Step{1});
}

TEST_CASE_METHOD(Fixture, "an actor that works between its deaths is replaced for ever") {
  for (int restart = 0; restart < 100; ++restart) {
    kill("rollout-0");
    tell(Waiting{{}, {}, {"rollout-0"}});
  }
  CHECK(reporter.starts == 104);
}

TEST_CASE_METHOD(Fixture, "a learner that dies at the same step each time is given up") {
  for (int restart = 0; restart < 10; ++restart) {
    kill(kLearner);
    wait_for(kLearner);
    restore(0);
    train(1);
  }
  kill(kLearner);
  CHECK(termination().ending == Ending::kFailed);
}

TEST_CASE_METHOD(Fixture, "bad input is not tried again") {
  kill("generation-0", {"bad logits", /*is_fatal=*/true});
  stop_at(1);
  CHECK(termination().cause == "bad logits");
}

TEST_CASE_METHOD(Fixture, "after a signal the journal catches up with the checkpoint") {
  supervisor.end({Ending::kSignalled}, now, post);
  stop_at(2);
  CHECK_FALSE(supervisor.termination());
  train(2);
  CHECK(termination().ending == Ending::kSignalled);
  CHECK(history.committed() == Step{2});
}

TEST_CASE_METHOD(Fixture, "the status names a silent actor long before its deadline") {
  supervisor.on(reporter.current.at("generation-0"), Heartbeat{}, now, post);
  supervisor.tick(now + 5s, post);
  CHECK(reporter.status.wait.what == "generation-0 to answer");
  CHECK(reporter.status.wait.seconds == 5);
}

TEST_CASE_METHOD(Fixture, "the status names the rank or the broadcast that the learner waits for") {
  const auto holder = [&](const Wait& manager, const LearnerWaitReport& learner) {
    tell(Waiting{manager, {}, {}});
    tell(learner);
    supervisor.tick(now, post);
    return reporter.status.wait.holder;
  };
  const LearnerWaitReport both{Wait{"a rank", "learner-2"}, Wait{"a broadcast", "generation-1"}};
  CHECK(holder({"a step", kLearner}, {}) == kLearner);
  CHECK(holder({"a step", kLearner}, both) == "learner-2");
  CHECK(holder({"a version", "generation-0"}, both) == "generation-1");
  CHECK(holder({"a group", "rollout-0"}, both) == "rollout-0");
}

TEST_CASE(
    "a rank that the others wait for is named, and a silent server that nobody needs is not") {
  const std::vector<ActorView> actors{{"learner-0", 1, Health::kRunning, 0, 0, true},
                                      {"learner-1", 2, Health::kRunning},
                                      {"generation-1", 3, Health::kSilent}};
  CHECK(with_blocking_actor({"a step", kLearner, 0.1}, {}, actors).what ==
        "learner-1 to exchange gradients");
  CHECK(with_blocking_actor({"a group", "rollout-0", 5}, {}, actors).holder == "generation-1");
}

struct EverSending {
  static constexpr ActorTraits kTraits{.transfer_lane = true};
  using Inbox = std::variant<StopTraining>;
  static void on(const ActorId& /*from*/, const StopTraining& /*stop*/, Instant /*now*/,
                 Outbox& /*out*/) {}
  static void tick(Instant /*now*/, Outbox& /*out*/) {}
  static std::optional<std::variant<CreateProcessGroupJob>> next_transfer_job() {
    return CreateProcessGroupJob{};
  }
};

TEST_CASE("a transfer's deadline does not run while it waits for other ranks") {
  EverSending actor;
  Driver<Message, EverSending> driver(actor, {}, kSupervisor);
  driver.start_job<JobThread::kTransfer>({}, [](const auto& /*job*/) {});
  const auto transfer_seconds = [&](Duration at, bool waits_in_collective) {
    driver.tick(Instant(at), waits_in_collective);
    return std::get<Heartbeat>(driver.take().at(0).envelope.message).transfer_seconds;
  };
  CHECK(transfer_seconds(10s, false) == 10);
  CHECK(transfer_seconds(1000s, true) == 0);
  CHECK(transfer_seconds(1005s, false) == 5);
}

TEST_CASE("each kind of wait has its deadline") {
  Watchdog watchdog({.startup = 10min, .heartbeat = 1min, .computation = 30min});
  const Instant start;
  watchdog.expect("a", start);
  CHECK_FALSE(watchdog.overdue("a", start + 9min));
  CHECK(present(watchdog.overdue("a", start + 11min)) ==
        "a did not start within 10m (deadlines.startup)");
  watchdog.heard("a", {.job_seconds = 1000}, start + 20min);
  CHECK_FALSE(watchdog.overdue("a", start + 21min));
  CHECK(mentions(present(watchdog.overdue("a", start + 22min)), "deadlines.heartbeat"));
  watchdog.heard("a", {.job_seconds = 2000}, start + 40min);
  CHECK(mentions(present(watchdog.overdue("a", start + 40min)), "deadlines.computation"));
  watchdog.heard("a", {.job_seconds = 2000, .waits_in_collective = true}, start);
  CHECK_FALSE(watchdog.overdue("a", start));
  watchdog.heard("a", {.transfer_seconds = 241}, start);
  CHECK(mentions(present(watchdog.overdue("a", start)), "deadlines.broadcast"));
}

}  // namespace
}  // namespace sluice
