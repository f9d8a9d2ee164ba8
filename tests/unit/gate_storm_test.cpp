#include <random>
#include <set>

#include "tests/support/catch.h"
#include "tests/support/manager_bench.h"

namespace sluice {
namespace {

constexpr int kRows = 13;
constexpr int kSteps = 25;

// Plays the other actors in a random order, with stragglers, lost leases and bad groups.
class Storm {
 public:
  explicit Storm(int seed)
      : random_(seed), config_(random_config()), bench_(config_, std::vector(kRows, 10)) {
    for (int client = 0; client < 2; ++client) {
      bench_.tell(rollout_name(client), AskLeases{config_.gate.most_in_flight()});
    }
  }

  void run() {
    for (int event = 0; event < 100'000 && published_.value < kSteps; ++event) {
      read_post();
      act();
    }
    read_post();
    REQUIRE(trained_ == kSteps * config_.gate.groups_per_step);
    // Each prompt ended once, and they are the first of the order with no gap.
    std::int64_t position = 0;
    for (const PromptId& prompt : ended_) {
      REQUIRE(prompt == PromptId{position / kRows, position % kRows});
      ++position;
    }
  }

  int expired = 0;
  int at_the_bound = 0;

 private:
  int below(std::size_t bound) { return static_cast<int>(random_() % bound); }

  Config random_config() {
    Config config = gate_config(1 + below(4), below(4));
    config.gate.steps = kSteps;
    config.gate.max_concurrent = 1 + below(12);
    return config;
  }

  void act() {
    const int choice = below(10);
    if (choice < 5 && !held_.empty()) {
      // Mostly the newest, so that old ones straggle.
      const auto chosen = below(4) > 0 ? held_.end() - 1 : held_.begin() + below(held_.size());
      const auto [holder, grant] = *chosen;
      held_.erase(chosen);
      end(holder, grant);
    } else if (choice < 7 && std::exchange(batch_complete_, false)) {
      failed_last_ = !failed_last_ && below(10) == 0;
      if (failed_last_) return bench_.tell(kLearner, StepNotFinite{step_that_trains(published_)});
      published_ = published_ + 1;
      bench_.publish(published_);
    } else if (choice == 7) {
      bench_.serve(published_);
    } else if (choice == 8) {
      bench_.now += std::chrono::seconds(25);
      for (int client = 0; client < 2; ++client)
        bench_.tell(rollout_name(client), LeaseHeartbeat{});
      for (const auto& [holder, grant] : held_) {
        bench_.tell(holder, LeaseHeartbeat{{{grant.lease, LeaseState::kRunning, 1}}});
      }
      bench_.pass({});
    }
  }

  void end(const std::string& holder, const Grant& grant) {
    const int fate = below(10);
    if (fate == 0) {
      bench_.tell(holder, GiveUp{grant.lease, Outcome::kFiltered, "by chance", {}});
    } else if (fate > 1) {  // Otherwise it is lost without a word.
      bench_.store(grant);
    }
    bench_.tell(holder, AskLeases{1});
  }

  void read_post() {
    for (const auto& [to, message, recovery] : bench_.post.take()) {
      REQUIRE_FALSE(std::holds_alternative<FatalError>(message));
      if (const auto* grant = std::get_if<Grant>(&message)) held_.emplace_back(to, *grant);
      if (const auto* train = std::get_if<Train>(&message)) batch_complete_ = train->complete;
      if (const auto* untrained = std::get_if<PromptUntrained>(&message)) record(untrained->row);
      if (std::holds_alternative<Revoke>(message)) ++expired;
      if (const auto* step = std::get_if<StepTrained>(&message)) {
        for (const LedgerRow& row : step->record.rows) record(row);
      }
    }
    REQUIRE(bench_.manager.ledger().in_flight() <= config_.gate.most_in_flight());
  }

  void record(const LedgerRow& row) {
    REQUIRE(ended_.insert(row.prompt).second);
    if (row.outcome != Outcome::kTrained) return;
    ++trained_;
    const std::int64_t staleness = row.step - step_that_trains(present(row.versions).oldest);
    REQUIRE(staleness <= config_.gate.max_staleness);
    if (staleness > 0 && staleness == config_.gate.max_staleness) ++at_the_bound;
  }

  std::mt19937 random_;
  Config config_;
  ManagerBench bench_;
  std::vector<std::pair<std::string, Grant>> held_;
  PolicyVersion published_;
  bool batch_complete_ = false;
  bool failed_last_ = false;
  std::set<PromptId> ended_;
  int trained_ = 0;
};

TEST_CASE("in any order of events, staleness is bounded and each prompt ends once") {
  int expired = 0;
  int at_the_bound = 0;
  for (int seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    Storm storm(seed);
    storm.run();
    expired += storm.expired;
    at_the_bound += storm.at_the_bound;
  }
  CHECK(expired > 0);
  CHECK(at_the_bound > 0);
}

}  // namespace
}  // namespace sluice
