#include <cmath>
#include <numbers>
#include <set>

#include "generation/engine/generation_engine.h"
#include "generation/scheduler/scheduler.h"
#include "learner/trainer/trainer.h"
#include "model/tensors/tensors.h"
#include "tests/support/groups.h"
#include "tests/support/policy.h"
#include "tests/support/requests.h"
#include "tests/tensor/twins.h"

namespace sluice {
namespace {

// A learner and any number of servers.
struct Fixture : SmallPolicy {
  struct Server {
    explicit Server(const Fixture& fixture, SchedulerOptions options = {.cache_tokens = 4096})
        : scheduler(options, {200, 1000}),
          runner({fixture.settings.text.start, options,
                  compute_options(fixture.settings.text.start.options.dtype, test_gpu())}) {}

    void load(PolicyVersion version, const Offer& offer) {
      const Staged staged = runner.run(FetchJob{{version, offer.handle}});
      scheduler.set_version(runner.run(present(staged.weights)).version);
    }
    void submit(Request request) {
      request.temperature = kTemperature;
      REQUIRE_FALSE(scheduler.submit(request));
    }
    bool step() {
      StepJob job;
      if (scheduler.is_between_steps()) {
        const auto plan = scheduler.plan();
        if (!plan) return false;
        job.plans.push_back(*plan);
      }
      if (const auto next = plans_ahead ? scheduler.plan_ahead() : std::nullopt)
        job.plans.push_back(*next);
      for (auto& result : scheduler.apply(runner.run(job).drawn)) finished = result.completions;
      return true;
    }
    TextGroup generate(const Request& request) {
      submit(request);
      while (step()) {
      }
      Rewards rewards(request.samples, 0);
      rewards[0] = 1;
      return scored_group(request.prompt.span(), finished, rewards);
    }

    Scheduler scheduler;
    GenerationEngine runner;
    bool plans_ahead = false;
    Completions finished;
  };

  static Updated train(Trainer& trainer, const std::vector<std::vector<Group>>& packs) {
    for (const auto& groups : packs) trainer.run(AccumulateJob{groups});
    return trainer.run(UpdateJob{{1}});
  }
};

double mean_gap(const Updated& updated) { return updated.sums.logprob_gap / updated.sums.tokens; }

TEST_CASE_METHOD(Fixture, "cached decoding, alone and packed agree, before and after an update",
                 "[device]") {
  const bool bfloat16 = GENERATE(false, true);
  settings.text.start.options.dtype = bfloat16 ? Precision::kBfloat16 : Precision::kFloat32;
  const double tolerance = bfloat16 ? 0.1 : 1e-5;
  Trainer trainer(settings);
  Server server(*this, {.cache_tokens = 44, .block_size = 4, .token_budget = 7});

  server.load({0}, trainer.run(LoadJob{}).weights);
  const Updated alone = train(trainer, {{server.generate(request_for(1, 19, 4, 12))}});
  CHECK(server.scheduler.preemptions() > 0);
  CHECK(mean_gap(alone) < tolerance);

  server.load({1}, present(alone.weights));
  const Updated packed = train(trainer, {{server.generate(request_for(1, 19, 4, 12)),
                                          server.generate(request_for(2, 3, 2, 30))}});
  CHECK(mean_gap(packed) < tolerance);
}

TEST_CASE_METHOD(Fixture, "after a swap in mid-request, log-probs are those of the new weights",
                 "[device]") {
  Trainer trainer(settings);
  Server server(*this);
  server.load({0}, trainer.run(LoadJob{}).weights);
  const Offer updated =
      present(train(trainer, {{server.generate(request_for(1, 9, 4, 8))}}).weights);

  server.submit(request_for(2, 9, 1, 3));
  server.step();
  server.step();
  server.load({1}, updated);
  while (server.step()) {
  }
  const Completions& swapped = server.finished;

  // A fresh server continues the same tokens, with the same random numbers.
  Server fresh(*this);
  fresh.load({1}, updated);
  fresh.submit(request_for(2, 9, 1, 3));
  for (int position = 0; position < 2; ++position) {
    fresh.runner.run(StepJob{{present(fresh.scheduler.plan())}});
    static_cast<void>(
        fresh.scheduler.apply(std::vector<SampledToken>{{swapped.tokens[position], 0}}));
  }
  fresh.step();
  CHECK(swapped.tokens[2] == fresh.finished.tokens[2]);
  CHECK_THAT(swapped.logprobs[2], near(fresh.finished.logprobs[2], 1e-5));
}

TEST_CASE_METHOD(Fixture, "a prompt's samples all differ, and depend on the seed, not the server") {
  Trainer trainer(settings);
  const Offer weights = trainer.run(LoadJob{}).weights;
  Server quiet(*this);
  Server busy(*this);
  quiet.load({0}, weights);
  busy.load({0}, weights);
  busy.submit(request_for(2, 30, 5, 4));

  Request request = request_for(1, 5, 8, 16);
  const auto tokens = sampled_tokens(quiet.generate(request).tree);
  CHECK(tokens == sampled_tokens(busy.generate(request).tree));
  std::set<std::vector<Token>> distinct;
  for (auto start = tokens.begin(); start != tokens.end(); start += 16) {
    distinct.emplace(start, start + 16);
  }
  CHECK(distinct.size() == 8);

  SECTION("another seed") { ++request.seed; }
  SECTION("another epoch") { ++request.prompt_id.epoch; }
  SECTION("another row with the same prompt") { ++request.prompt_id.row; }
  CHECK(tokens != sampled_tokens(quiet.generate(request).tree));
}

TEST_CASE_METHOD(Fixture, "graphs, fused kernels and planning ahead change no sample", "[device]") {
  Trainer trainer(settings);
  Offer weights = trainer.run(LoadJob{}).weights;
  Server fast(*this);
  fast.plans_ahead = true;
  // The batch shrinks through several sizes of graph, and the third version has the first's buffer.
  Request request = request_for(1, 21, 37, 30);
  request.end_tokens = {3, 30, 60, 90, 120, 150, 180, 190};
  for (int version = 0; version < 3; ++version) {
    fast.load({version}, weights);
    const TextGroup found = fast.generate(request);
    const KernelChoice twins(
        {Kernel::kRmsNorm, Kernel::kDecodeAttention, Kernel::kFusedQkv, Kernel::kSampling});
    Server reference(*this);
    reference.load({version}, weights);
    reference.generate(request);
    const Completions& expected = reference.finished;
    REQUIRE(std::ranges::min(expected.lengths) < std::ranges::max(expected.lengths));
    REQUIRE(sampled_tokens(found.tree) == values_of(expected.tokens));
    for (std::int64_t i = 0; i < expected.tokens.size(); ++i)
      REQUIRE_THAT(found.tree.logprobs[i], near(expected.logprobs[i], 1e-4));
    weights = present(train(trainer, {{found}}).weights);
  }
}

TEST_CASE_METHOD(Fixture, "the loss is the mean over tokens, however the batch is split",
                 "[device]") {
  // One token has a loss of 1, and nine have 0: four with no advantage, and five over the cap.
  Trainer first(settings);
  Server server(*this);
  server.load({0}, first.run(LoadJob{}).weights);
  TextGroup scored = server.generate(request_for(1, 4, 2, 1));
  const float logprob =
      scored.tree.logprobs[0] - (std::numbers::ln2_v<float> / 2);  // A is -1 / sqrt 2.
  scored = group_of({1, 2, 3, 4}, {{server.finished.tokens[0]}, {1, 2, 3, 4, 5}}, {0, 1});
  scored.tree.logprobs = Array<float>({logprob, -100, -100, -100, -100, -100});
  const TextGroup uniform = group_of({5, 6}, {{1, 2, 3}, {4}}, {1, 1});

  const int budget = GENERATE(1000, 8, 1);
  settings.text.micro_batch_tokens = budget;
  Trainer trainer(settings);
  trainer.run(LoadJob{});
  const Updated updated =
      budget == 1000 ? train(trainer, {{scored, uniform}}) : train(trainer, {{scored}, {uniform}});
  CHECK(updated.sums.tokens == 10);
  CHECK_THAT(updated.sums.loss / updated.sums.tokens, near(0.1, 1e-5));
}

TEST_CASE_METHOD(Fixture, "a step that is not finite is not published, and leaves no trace") {
  const TextGroup good = group_of({1, 2}, {{3, 4}, {5}}, {1, 0});
  TextGroup bad = good;
  bad.tree.logprobs = Array<float>({NAN, -1, -1});
  Trainer unlucky(settings);
  Trainer lucky(settings);
  unlucky.run(LoadJob{});
  lucky.run(LoadJob{});

  CHECK_FALSE(train(unlucky, {{bad}}).weights);
  const auto weights_after = [&](Trainer& trainer) {
    return values_of(present(map_publication(present(train(trainer, {{good}}).weights).handle)));
  };
  CHECK((weights_after(unlucky) == weights_after(lucky)));
}

TEST_CASE_METHOD(Fixture,
                 "a checkpoint is of its instant, and training goes on from it bit for bit") {
  settings.text.start.options.dtype = GENERATE(Precision::kFloat32, Precision::kBfloat16);
  settings.text.gradient.objective.kl_coef = GENERATE(0.0, 0.5);
  settings.optimizer.lr = GENERATE(1e-2, 1e-6);  // The second is too small for bfloat16 to see.
  const TextGroup group = group_of({1, 2}, {{3, 4}, {5}}, {1, 0});
  Trainer trainer(settings);
  const auto next_weights = [&] {
    const Updated updated = train(trainer, {{group}});
    return std::pair(updated.sums.kl,
                     values_of(present(map_publication(present(updated.weights).handle))));
  };
  trainer.run(LoadJob{});
  next_weights();
  next_weights();
  const auto [snapshot, parts] = trainer.run(SnapshotJob{});
  const auto expected = std::vector{next_weights(), next_weights()};  // Before it is written.
  RunningChecksums so_far;
  for (int part = 0; part < parts; ++part)
    so_far = trainer.run(WriteJob{snapshot, {1}, so_far}).so_far;
  CheckpointStore(real_disk(), folder.path()).commit({{2}, {}, {}}, {1}, conclude(so_far));

  trainer.run(AccumulateJob{{group}});  // Which must leave no trace.
  REQUIRE(trainer.run(LoadJob{{2}}).damage.empty());
  CHECK((std::vector{next_weights(), next_weights()} == expected));
}

}  // namespace
}  // namespace sluice
