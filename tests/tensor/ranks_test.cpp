#include <cmath>
#include <future>
#include <list>

#include "model/tensors/tensors.h"
#include "tests/support/groups.h"
#include "tests/support/model_shape.h"
#include "tests/support/ranks.h"
#include "tests/support/tensor_catch.h"

namespace sluice {
namespace {

at::Tensor weights_of(const Updated& updated) {
  const Frame bytes = present(map_publication(present(updated.weights).handle));
  return to_tensor(std::vector<std::int8_t>(bytes.begin(), bytes.end()), at::kCPU).view(at::kFloat);
}

TEST_CASE("the ranks' shards cover the parameters once") {
  ModelSpec model = SmallPolicy().settings.text.start.spec;
  model.tied = GENERATE(false, true);
  const int ranks = GENERATE(1, 2, 3, 7, 256);
  const Layout layout(model,
                      GENERATE(std::optional<LoraConfig>(), std::optional(LoraConfig{3, 3})));
  std::vector<int> covered(layout.size);
  for (int rank = 0; rank < ranks; ++rank) {
    const Shard shard(layout.units, {rank, ranks, /*splits_weights=*/true});
    for (const Shard::Part& part : shard.parts()) {
      for (std::int64_t i = part.own.begin; i < part.own.end; ++i) ++covered[i];
    }
    CHECK(shard.buffer_size() <= (layout.size / ranks) + (8 * std::ssize(layout.units)));
  }
  CHECK(std::ranges::count(covered, 1) == layout.size);
}

// With a budget of 8 tokens, group b takes three passes, d takes four, and a and c one each.
TEST_CASE_METHOD(SmallPolicy, "ranks get one plain rank's weights, sharded, offloaded or both",
                 "[device][ranks]") {
  const int count = GENERATE(1, 2, 3, 4);
  if (!has_devices_for(count)) return;
  ModelShape shape{200, 100, 32, 48, 3, 4, 2, 16, /*tied=*/true};
  Objective& objective = settings.text.gradient.objective;
  settings.optimizer = {.lr = 1e-4, .weight_decay = 0.5, .epsilon = 1e-6};
  settings.text.micro_batch_tokens = 8;
  bool has_lora = false;
  SECTION("a tied head") {}
  SECTION("a head of its own, biases and a KL term") {
    shape.tied = false;
    shape.qkv_bias = shape.output_bias = true;
    objective.kl_coef = 0.1;
  }
  SECTION("several updates with a ratio for each sequence") {
    settings.optimizer.minibatches = settings.optimizer.passes = 2;
    objective.ratio = Ratio::kSequence;
  }
  SECTION("LoRA with a KL term") {
    has_lora = true;
    objective.kl_coef = 0.1;
  }
  SECTION("experts and DeltaNet") {
    shape.moe = {4, 2, 16, true, 16};
    shape.delta_net = {1, 2, 8, 8, 4};
  }
  settings.text.start.spec = shape.spec();
  if (has_lora) use_lora(*this, 4);

  const TextGroup a = group_of({1, 2}, {{3, 4}, {5}}, {1, 0});
  const TextGroup b = group_of({6}, {{7, 8, 9, 10, 11, 12, 13, 14, 15}, {14, 15}, {16}}, {0, 2, 1});
  const TextGroup c = group_of({17, 18, 19, 20}, {{21}, {22}}, {0, 1});
  const TextGroup d =
      group_of({23, 24}, {std::vector(7, 25), std::vector(8, 26), std::vector(6, 27)}, {1, 0, 3});
  const std::array all_shares{Shares{{a, b, c, d}}, Shares{{a, c, d}, {b}},
                              Shares{{}, {a, b}, {c, d}}, Shares{{d}, {a}, {}, {b, c}}};
  const auto minibatch_of = [&](const Group& group) {
    return std::get<TextGroup>(group).tree.tokens[0] < 10 ? 0 : settings.optimizer.minibatches - 1;
  };
  Ranks plain(settings, 1);
  std::vector<Updated> expected;
  std::vector<at::Tensor> expected_weights;
  for (int step = 0; step < 3; ++step) {
    expected.push_back(plain.train(all_shares[0], minibatch_of));
    expected_weights.push_back(weights_of(expected.back()));
  }

  for (const int mode : {0, 1, 2, 3}) {
    CAPTURE(count, mode);
    settings.sharding.splits_weights = mode % 2 == 1;
    settings.offloads = mode >= 2;
    settings.text.gradient.activations =
        std::array{ActivationMode::kInputs, ActivationMode::kActivations,
                   ActivationMode::kActivations, ActivationMode::kInputsOnHost}[mode];
    const TemporaryFolder checkpoints;
    settings.checkpoints = checkpoints.path();
    const auto check_step = [&](Ranks& ranks, int size, int step) {
      const Updated found = ranks.train(all_shares[size - 1], minibatch_of);
      CHECK(found.sums.tokens == expected[step].sums.tokens);
      CHECK((found.sums.expert_load == expected[step].sums.expert_load));
      CHECK_THAT(found.sums.loss, near(expected[step].sums.loss, 1e-4));
      CHECK_THAT(found.grad_norm / expected[step].grad_norm, near(1, 1e-4));
      CHECK(weights_of(found).sub(expected_weights[step]).abs().max().item<double>() < 1e-5);
    };
    Ranks ranks(settings, count);
    check_step(ranks, count, 0);
    check_step(ranks, count, 1);
    const int other_count = has_devices_for(4) ? (count % 4) + 1 : 1;
    Ranks resumed(settings, other_count, ranks.save());
    check_step(resumed, other_count, 2);
  }
}

TEST_CASE_METHOD(SmallPolicy,
                 "a sequence's ratio covers an episode that fills many micro-batches") {
  TreeBuilder tree;
  for (Token call = 0; call < 6; ++call) {
    const Completions answer = completions_of({{call, 3, 4, call}}, {}, -3);
    tree.add_answer(std::vector<Token>{1, 2, call + 5, 7}, answer, 4, call % 2);
  }
  const TextGroup branching{.tree = tree.build(), .lengths = {12, 12}, .rewards = {1, 0}};
  const TextGroup plain = group_of({1, 2}, {{3, 4}, {5}}, {1, 0});
  settings.optimizer.passes = 3;
  settings.optimizer.epsilon = 1e-2;
  settings.text.gradient.objective.ratio = Ratio::kSequence;
  settings.text.micro_batch_tokens = 1000;
  const Updated whole = Ranks(settings, 1).train({{branching, plain}});

  settings.text.micro_batch_tokens = 6;
  REQUIRE(pack_groups(std::vector<Group>{branching}, 6, {}).splits_samples);
  settings.sharding.splits_weights = GENERATE(false, true);
  const Updated split = Ranks(settings, 2).train({{branching}, {plain}});
  CHECK(split.sums.tokens == whole.sums.tokens);
  CHECK_THAT(split.sums.loss, near(whole.sums.loss, 1e-4));
  CHECK_THAT(split.grad_norm, near(whole.grad_norm, 1e-5));
}

TEST_CASE_METHOD(SmallPolicy, "the loss is the mean over tokens, not over ranks") {
  // One token has a loss of 1, and nine have 0: four with no advantage, and five over the cap.
  TextGroup scored = group_of({1, 2}, {{3}, {1, 2, 3, 4, 5}}, {0, 1});
  const TextGroup uniform = group_of({5, 6}, {{1, 2, 3}, {4}}, {1, 1});
  scored.tree.logprobs = Array<float>({0, -100, -100, -100, -100, -100});
  const double ratio = Ranks(settings, 1).train({{scored}}).sums.loss;
  const auto logprob = static_cast<float>(std::log(ratio));
  scored.tree.logprobs = Array<float>({logprob, -100, -100, -100, -100, -100});

  const Shares shares = GENERATE_REF(Shares{{scored}, {uniform}}, Shares{{}, {uniform}, {scored}});
  const LossSums sums = Ranks(settings, static_cast<int>(shares.size())).train(shares).sums;
  CHECK(sums.tokens == 10);
  CHECK_THAT(sums.loss / sums.tokens, near(0.1, 1e-5));
}

TEST_CASE_METHOD(SmallPolicy, "if one rank's gradient is not finite, no rank applies the step") {
  settings.sharding.splits_weights = GENERATE(false, true);
  const TextGroup good = group_of({1, 2}, {{3, 4}, {5}}, {1, 0});
  TextGroup bad = good;
  bad.tree.logprobs = Array<float>({NAN, -1, -1});
  Ranks unlucky(settings, 2);
  Ranks lucky(settings, 2);
  CHECK_FALSE(unlucky.train({{good}, {bad}}).weights);
  CHECK(
      weights_of(unlucky.train({{good}, {good}})).equal(weights_of(lucky.train({{good}, {good}}))));
}

TEST_CASE_METHOD(SmallPolicy, "if a step's second update is not finite, its first is undone") {
  settings.optimizer.minibatches = 2;
  const int count = GENERATE(1, 2);
  settings.sharding.splits_weights = GENERATE(false, true);
  const TextGroup good = group_of({1, 2}, {{3, 4}, {5}}, {1, 0});
  TextGroup bad = good;
  bad.tree.logprobs = Array<float>({NAN, -1, -1});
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
  settings.sharding = {0, 2, /*splits_weights=*/GENERATE(false, true)};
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
