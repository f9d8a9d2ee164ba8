#include "actors/manager/evaluation.h"

#include "tests/support/catch.h"
#include "tests/support/manager_bench.h"

namespace sluice {
namespace {

TEST_CASE("pass@k is the chance that k samples include one that passed") {
  CHECK(pass_at(1, 4, 1) == 0.25);
  CHECK_THAT(pass_at(2, 4, 1), near(0.5, 1e-12));
  CHECK_THAT(pass_at(2, 4, 2), near(5.0 / 6, 1e-12));
  CHECK(pass_at(4, 4, 1) == 1);
  CHECK(pass_at(4, 4, 0) == 0);
}

TEST_CASE("an evaluation counts failed samples, and none of them passes") {
  const Inputs inputs{.model_folder = "",
                      .end_tokens = {},
                      .prompt_tokens = {},
                      .max_prompt_tokens = 5,
                      .eval_prompt_tokens = {1, 6, 1, 1, 1}};
  Evaluation evaluation({7}, {.samples = 3}, inputs, {});
  CHECK(evaluation.take().prompt == PromptId{0, 0, true});
  CHECK(evaluation.take().prompt == PromptId{0, 2, true});
  evaluation.add({1, 0, 0}, {1, 0, 0}, {});
  evaluation.add({2, std::nullopt, 0.5}, {2, std::nullopt, 0.5}, {});
  evaluation.fail();
  evaluation.skip();  // Its environment made it too long.
  CHECK(evaluation.left() == 0);
  const auto [step, metrics] = evaluation.row({});
  CHECK(step == Step{7});
  CHECK_THAT(metrics.at("reward"), near(0.7, 1e-12));
  CHECK_THAT(metrics.at("pass@1"), near(2.0 / 9, 1e-12));
  CHECK_THAT(metrics.at("pass@3"), near(2.0 / 3, 1e-12));
  CHECK(metrics.at("failed_samples") == 4);
  CHECK(metrics.at("prompts") == 3);
  CHECK(metrics.at("skipped_prompts") == 2);
}

TEST_CASE(
    "no batch is whole while a version is evaluated, and a lost held-out prompt is leased again") {
  Config config = gate_config(2, 1);
  config.eval.every = 5;
  ManagerBench bench(config, std::vector(100, 10), {.weights = {}, .data = {}, .evaluates = true});
  const std::vector<Grant> held_out = bench.ask(0, 2);
  for (const Grant& grant : bench.ask(1, 2)) {
    CHECK_FALSE(grant.prompt.held_out);
    bench.store(grant);
  }
  bench.tell("rollout-0", EvalScored{held_out.at(0).lease, {}, {1}, {}});
  bench.tell(kSupervisor, Lost{{"rollout-0", 1}, "it died"});
  const Grant again = bench.ask(1, 1).at(0);
  CHECK(again.prompt == PromptId{0, 1, true});
  CHECK(bench.manager.ledger().batch_size() == 1);

  bench.tell("rollout-1", EvalScored{again.lease, {}, {0}, {}});
  CHECK(bench.post.sent<Evaluated>().at(0).row.metrics.at("reward") == 0.5);
  CHECK(bench.post.sent<Train>().back().complete);
  CHECK(bench.post.sent<PromptUntrained>().empty());
}

}  // namespace
}  // namespace sluice
