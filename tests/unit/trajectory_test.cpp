#include "learner/loss/advantages.h"
#include "learner/text/packing.h"
#include "tests/support/catch.h"
#include "tests/support/groups.h"

namespace sluice {
namespace {

// Each step of one environment has reward 1, and says whether it terminated and ended.
TransitionBatch transition_batch_of(const std::vector<std::pair<float, float>>& steps) {
  std::vector<float> rows;
  for (const auto& [terminated, ended] : steps)
    rows.insert(rows.end(), {0, 1, terminated, ended, 0, 0, 0});
  return {.steps = static_cast<int>(steps.size()),
          .environments = 1,
          .transitions = Array<float>(rows)};
}

TEST_CASE("the target is 10.9 at a truncation and 1 at a termination, whatever comes next") {
  const float later = GENERATE(0.0F, 1000.0F);
  const std::vector<float> values{3, later};
  const std::vector<float> reached{10, -later};
  const auto target = [&](float terminated) {
    return values[0] + generalized_advantages(transition_batch_of({{terminated, 1}, {0, 0}}),
                                              values, reached, {})[0];
  };
  CHECK_THAT(target(0), near(10.9, 1e-5));
  CHECK_THAT(target(1), near(1, 1e-5));
}

TEST_CASE("an advantage takes in its own environment's later surprises") {
  TransitionBatch transition_batch = transition_batch_of({{0, 0}, {0, 0}, {0, 0}, {0, 0}});
  transition_batch.steps = transition_batch.environments = 2;
  const std::vector<float> values{0, 0, 2, 4};
  const std::vector<float> reached{2, 4, 10, 20};
  CHECK(generalized_advantages(transition_batch, values, reached,
                               {.gamma = 0.5, .gae_lambda = 0.5}) ==
        std::vector<float>{2 + 1, 3 + 1.75, 4, 7});
}

TEST_CASE("a reply is read by the model, and is no target") {
  Completions completions = completions_of({{2, 50, 51, 3}, {4, 5, 52, 6}});
  completions.observations = {{1, 2}, {6, 1}};
  const TextGroup group = scored_group(std::vector{1}, completions, {1, 0});
  REQUIRE(group.well_formed());
  const Pack pack = pack_groups(std::vector<Group>{group}, 100, {});
  CHECK(pack.first.batch.size() == 7);
  CHECK(pack.first.targets == std::vector<std::int64_t>{2, 3, 4, 5, 6});
  CHECK(pack.first.rows == std::vector<std::int64_t>{0, 3, 0, 4, 6});
  CHECK(pack.divisor == 5);
}

TEST_CASE("a reply lies inside one sample, between tokens of the policy's") {
  Completions completions = completions_of({{1, 2, 3, 4}, {5, 6, 7}});
  using Replies = std::vector<Observation>;
  completions.observations =
      GENERATE(Replies{{0, 1}}, Replies{{-1, 1}}, Replies{{1, 3}}, Replies{{4, 1}}, Replies{{2, 4}},
               Replies{{9, 1}}, Replies{{1, 0}}, Replies{{1, INT64_MAX}}, Replies{{1, 1}, {2, 1}},
               Replies{{5, 1}, {1, 1}});
  CHECK_FALSE(completions.well_formed());
}

}  // namespace
}  // namespace sluice
