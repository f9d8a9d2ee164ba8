// The supervisor's quotas, against workers that obey them over a network that loses, delays and
// repeats messages.

#include "actors/supervisor/call_quotas.h"

#include "tests/sim/rng.h"
#include "tests/support/catch.h"
#include "tests/support/post.h"

namespace sluice {
namespace {

struct JudgeCallers {
  struct Caller {
    ActorId id;
    CallQuota obeyed{};
    int waiting = 0;
    int running = 0;
  };

  JudgeCallers(int seed, int count, int most) : rng(seed), limit(most) {
    for (int i = 0; i < count; ++i) callers.push_back({{"rollout-" + std::to_string(i), 1}});
  }

  // A message stays in transit until it is lost, and so may arrive late and more than once.
  void deliver(auto& in_transit, double faults, auto take) {
    for (const auto& message : in_transit) {
      if (!rng.chance(faults)) take(message);
    }
    std::erase_if(in_transit, [&](const auto& /*message*/) { return !rng.chance(faults); });
  }

  void kill(Caller& caller) {
    dying_calls.emplace(now + rng.up_to(CallQuotas::kGracePeriod), caller.running);
    caller = {{caller.id.name, caller.id.start + 1}, {}, caller.waiting};
  }

  void turn(double faults) {
    now += kTick;
    for (Caller& each : callers) {
      if (rng.chance(faults / 20)) kill(each);
      each.running -= rng.below(each.running + 1);
      const int started = std::clamp(each.obeyed.calls["judge"] - each.running, 0, each.waiting);
      each.waiting -= started;
      each.running += started;
      demands.emplace_back(
          each.id, CallDemand{each.obeyed.number,
                              {{"judge", {limit, each.waiting + each.running, each.running}}}});
    }
    int running = total(&Caller::running);
    for (const auto& [until, calls] : dying_calls) running += now < until ? calls : 0;
    most_running = std::max(most_running, running);
    deliver(demands, faults, [&](const auto& sent) { quotas.on_demand(sent.first, sent.second); });
    Post post;
    quotas.tick([&](const ActorId& id) { return std::ranges::count(callers, id, &Caller::id) > 0; },
                now, post);
    for (std::size_t i = 0; i < callers.size(); ++i) {
      for (const CallQuota& quota : post.sent<CallQuota>(callers[i].id.name))
        answers.emplace_back(i, quota);
    }
    deliver(answers, faults, [&](const auto& sent) {
      Caller& to = callers[sent.first];
      if (sent.second.start == to.id.start && sent.second.number > to.obeyed.number)
        to.obeyed = sent.second;
    });
  }

  [[nodiscard]] int total(int Caller::* count) const {
    int sum = 0;
    for (const Caller& each : callers) sum += each.*count;
    return sum;
  }

  sim::Rng rng;
  int limit;
  CallQuotas quotas;
  std::vector<Caller> callers;
  std::vector<std::pair<ActorId, CallDemand>> demands;
  std::vector<std::pair<std::size_t, CallQuota>> answers;
  Instant now{};
  std::multimap<Instant, int> dying_calls;  // The calls of killed workers, by the time they end.
  int most_running = 0;
};

TEST_CASE("a judge's calls stay within the limit under faults, and all are made once faults stop") {
  const int seed = GENERATE(range(0, 40));
  JudgeCallers trial(seed, 1 + (seed % 5), 1 + (seed % 7));
  for (int turn = 0; turn < 150; ++turn) {
    if (trial.rng.chance(0.1)) trial.callers[trial.rng.below(trial.callers.size())].waiting += 10;
    trial.turn(0.4);
  }
  for (int turn = 0; turn < 2000 && trial.total(&JudgeCallers::Caller::waiting) > 0; ++turn)
    trial.turn(0);
  CHECK(trial.total(&JudgeCallers::Caller::waiting) == 0);
  CHECK(trial.most_running == trial.limit);
}

TEST_CASE("a killed worker's share goes to the others only after the grace period") {
  JudgeCallers trial(0, 2, 4);
  for (auto& caller : trial.callers) caller.waiting = 1000;
  for (int turn = 0; turn < 20; ++turn) trial.turn(0);
  trial.callers.pop_back();
  for (int turn = 0; turn < CallQuotas::kGracePeriod / kTick; ++turn) trial.turn(0);
  CHECK(trial.callers[0].obeyed.calls.at("judge") == 2);
  trial.turn(0);
  CHECK(trial.callers[0].obeyed.calls.at("judge") == 4);
}

TEST_CASE("a busy worker gets what the others do not want") {
  JudgeCallers trial(0, 3, 10);
  trial.callers[1].waiting = 1000;
  for (int turn = 0; turn < 5; ++turn) trial.turn(0);
  CHECK(trial.callers[1].obeyed.calls.at("judge") == 10);
  trial.callers[2].waiting = 1000;
  for (int turn = 0; turn < 20; ++turn) trial.turn(0);
  CHECK(trial.callers[1].obeyed.calls.at("judge") == 5);
  CHECK(trial.callers[2].obeyed.calls.at("judge") == 5);
}

}  // namespace
}  // namespace sluice
