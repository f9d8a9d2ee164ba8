#include <cmath>
#include <future>
#include <list>

#include "model/tensors/tensors.h"
#include "tests/support/groups.h"
#include "tests/support/policy.h"
#include "tests/support/tensor_catch.h"

namespace sluice {
namespace {

using Shares = std::vector<std::vector<Group>>;  // By rank.

// Ranks on threads of their own, which exchange gradients over real sockets.
class Ranks {
 public:
  Ranks(Trainer::Settings settings, int count) : minibatches_(settings.optimizer.minibatches) {
    settings.ranks = count;
    for (settings.rank = 0; settings.rank < count; ++settings.rank)
      trainers_.emplace_back(settings);
    for (Trainer& trainer : trainers_)
      process_group_ += trainer.run(LoadJob{}).process_group;  // Rank 0 has it.
  }

  // Returns rank 0's result. Groups go to the minibatches in turn, each rank's last first.
  Updated train(Shares shares) {
    const int count = static_cast<int>(trainers_.size());
    shares.resize(count);
    std::vector<std::future<Updated>> results;
    int dealt = 0;
    for (Trainer& trainer : trainers_) {
      const int rank = static_cast<int>(results.size());
      std::vector<Group>& share = shares[rank];
      std::vector<int> minibatches(share.size());
      for (int& minibatch : minibatches) minibatch = dealt++ % minibatches_;
      for (; share.size() > 1; share.pop_back()) trainer.run(AccumulateJob{{share.back()}});
      const UpdateJob job{{1}, share, {process_group_, rank, count}, {}, minibatches};
      results.push_back(
          std::async(std::launch::async, [&trainer, job] { return trainer.run(job); }));
    }
    return results.front().get();
  }

 private:
  int minibatches_;
  std::list<Trainer> trainers_;
  std::string process_group_;
};

at::Tensor weights_of(const Updated& updated) {
  const Frame bytes = present(map_publication(present(updated.weights).handle));
  return to_tensor(std::vector<std::int8_t>(bytes.begin(), bytes.end()), at::kCPU).view(at::kFloat);
}

TEST_CASE("buckets cover the gradient once, each within its owner's shard") {
  ModelSpec model = SmallPolicy().settings.text.start.spec;
  model.tied = GENERATE(false, true);
  const int ranks = GENERATE(1, 2, 3, 7, 256);
  const Layout layout(model);
  std::vector<int> covered(layout.size);
  int unit = std::ssize(layout.units);
  for (const Bucket& bucket : gradient_buckets(layout, ranks)) {
    REQUIRE(bucket.unit <= std::exchange(unit, bucket.unit));
    REQUIRE(bucket.slice.within(shard_of(layout, bucket.owner, ranks)).size() ==
            bucket.slice.size());
    for (std::int64_t i = bucket.slice.begin; i < bucket.slice.end; ++i) ++covered[i];
  }
  CHECK(std::ranges::count(covered, 1) == layout.size);
}

TEST_CASE_METHOD(SmallPolicy, "several ranks get one rank's loss, norm and weights") {
  settings.text.start.spec.tied = GENERATE(false, true);
  settings.text.gradient.objective.kl_coef = 0.1;
  settings.optimizer = {.lr = 1e-4, .weight_decay = 0.5};
  const TextGroup a = group_of({1, 2}, {{3, 4}, {5}}, {1, 0});
  const TextGroup b = group_of({6}, {{7, 8, 9, 10, 11, 12, 13}, {14, 15}, {16}}, {0, 2, 1});
  const TextGroup c = group_of({17, 18, 19, 20}, {{21}, {22}}, {0, 1});
  const Shares shares = GENERATE_REF(Shares{{a, c}, {b}}, Shares{{a}, {b}, {c}},
                                     Shares{{}, {a, b}, {c}}, Shares{{a, b, c}, {}, {}});
  Ranks one(settings, 1);
  Ranks several(settings, static_cast<int>(shares.size()));
  for (int step = 0; step < 3; ++step) {
    const Updated expected = one.train({{a, b, c}});
    const Updated found = several.train(shares);
    CHECK(found.sums.tokens == 15);
    CHECK_THAT(found.sums.loss, near(expected.sums.loss, 1e-5));
    CHECK_THAT(found.grad_norm / expected.grad_norm, near(1, 1e-4));
    CHECK(weights_of(found).sub(weights_of(expected)).abs().max().item<double>() < 1e-5);
  }
}

TEST_CASE_METHOD(SmallPolicy, "the loss is the mean over tokens, not over ranks") {
  // One token has a loss of 1, and nine have 0: four with no advantage, and five over the cap.
  TextGroup scored = group_of({1, 2}, {{3}, {1, 2, 3, 4, 5}}, {0, 1});
  const TextGroup uniform = group_of({5, 6}, {{1, 2, 3}, {4}}, {1, 1});
  scored.completions.logprobs = Array<float>({0, -100, -100, -100, -100, -100});
  const double ratio = Ranks(settings, 1).train({{scored}}).sums.loss;
  const auto logprob = static_cast<float>(std::log(ratio));
  scored.completions.logprobs = Array<float>({logprob, -100, -100, -100, -100, -100});

  const Shares shares = GENERATE_REF(Shares{{scored}, {uniform}}, Shares{{}, {uniform}, {scored}});
  const LossSums sums = Ranks(settings, static_cast<int>(shares.size())).train(shares).sums;
  CHECK(sums.tokens == 10);
  CHECK_THAT(sums.loss / sums.tokens, near(0.1, 1e-5));
}

TEST_CASE_METHOD(SmallPolicy, "if one rank's gradient is not finite, no rank applies the step") {
  const TextGroup good = group_of({1, 2}, {{3, 4}, {5}}, {1, 0});
  TextGroup bad = good;
  bad.completions.logprobs = Array<float>({NAN, -1, -1});
  Ranks unlucky(settings, 2);
  Ranks lucky(settings, 2);
  CHECK_FALSE(unlucky.train({{good}, {bad}}).weights);
  CHECK(
      weights_of(unlucky.train({{good}, {good}})).equal(weights_of(lucky.train({{good}, {good}}))));
}

TEST_CASE_METHOD(SmallPolicy, "if a step's second update is not finite, its first is undone") {
  settings.optimizer.minibatches = 2;
  const int count = GENERATE(1, 2);
  const TextGroup good = group_of({1, 2}, {{3, 4}, {5}}, {1, 0});
  TextGroup bad = good;
  bad.completions.logprobs = Array<float>({NAN, -1, -1});
  const auto shares = [&](const Group& second) {
    return count == 1 ? Shares{{second, good}} : Shares{{good}, {second}};
  };
  Ranks unlucky(settings, count);
  Ranks lucky(settings, count);
  unlucky.train(shares(good));
  lucky.train(shares(good));
  CHECK_FALSE(unlucky.train(shares(bad)).weights);
  CHECK(weights_of(unlucky.train(shares(good))).equal(weights_of(lucky.train(shares(good)))));
}

TEST_CASE_METHOD(SmallPolicy, "a rank whose peer never comes can be called off") {
  settings.ranks = 2;
  Trainer trainer(settings);
  // NOLINTNEXTLINE(misc-const-correctness): the standard's request_stop is not const.
  std::stop_source stop;
  const UpdateJob job{{1}, {}, {trainer.run(LoadJob{}).process_group, 0, 2}, stop.get_token()};
  auto result = std::async(std::launch::async, [&] { return trainer.run(job); });
  stop.request_stop();
  CHECK_FALSE(result.get().weights);
}

}  // namespace
}  // namespace sluice
