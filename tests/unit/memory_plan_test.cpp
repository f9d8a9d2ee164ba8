#include "actors/plan/memory_plan.h"

#include "actors/plan/host_share.h"
#include "actors/plan/remedies.h"
#include "tests/support/catch.h"
#include "tests/support/model_shape.h"

namespace sluice {
namespace {

struct Planned {
  Planned() {
    config.model.dtype = Precision::kBfloat16;
    config.sampling.max_new_tokens = 512;
    config.task.builtin = BuiltinTask::kReverse;
    config.gate.steps = 1;
  }

  void use_8b() {
    model = {151936, 40960, 4096, 12288, 36, 32, 8, 128};
    config.sampling.max_new_tokens = 16'384;
  }

  static Machine machine(int gpus, double gigabytes = 80, double memory = 500e9) {
    const gpu::DeviceProperties card{"H100", 90, static_cast<std::int64_t>(gigabytes * 1e9)};
    return {{std::vector(gpus, card)}, memory};
  }
  [[nodiscard]] Workload workload() const { return {model.spec(), /*prompt=*/256}; }
  [[nodiscard]] MemoryPlan plan(const Machine& on) const {
    return plan_memory(config, workload(), on);
  }
  [[nodiscard]] std::vector<Remedy> remedies(const Machine& on, bool is_resume = false) const {
    REQUIRE_FALSE(plan(on).fits());
    return remedies_for(config, workload(), on, is_resume);
  }

  Config config;
  ModelShape model{151936, 32768, 1536, 8960, 28, 12, 2, 128, /*tied=*/true};  // Qwen2.5-1.5B
};

std::pair<int, int> counts_of(const MemoryPlan& plan) {
  return {plan.config.learner.ranks(), plan.config.engines()};
}

TEST_CASE_METHOD(Planned,
                 "a model with room to spare gets the plainest settings, and long passes") {
  const MemoryPlan chosen = plan(machine(1));
  CHECK(chosen.fits());
  CHECK(chosen.config.learner.offload == false);
  CHECK(chosen.config.learner.recompute == false);
  CHECK(chosen.config.serving.take_turns == false);
  CHECK(chosen.config.serving.update_in_place == false);
  CHECK(chosen.config.learner.token_budget() >= 8192);
  CHECK(chosen.config.scheduler.token_budget == 16'384);
  CHECK(chosen.config.scheduler.chunk_tokens() == 8192);
  CHECK(plan(machine(0)).config.scheduler.token_budget == 2048);
  CHECK(chosen.cache_tokens == 16 * (256 + (8 * 512)));
}

TEST_CASE_METHOD(Planned, "a server's setting that keeps a trial from fitting is named") {
  use_8b();
  std::string expected;
  SECTION("never to interrupt") {
    config.serving.interrupt = false;
    expected = "generation.interrupt=auto";
  }
  SECTION("a huge step") {
    config.scheduler = {.cache_tokens = 300'000, .token_budget = 1'000'000};
    expected = "generation.token_budget=auto";
  }
  CHECK(std::ranges::count(remedies(machine(1)), Remedy{expected}) == 1);
}

TEST_CASE_METHOD(Planned, "each server on a CPU may hold an old version while its groups finish") {
  config.generation_count = 4;
  const auto copies = [&](int staleness) {
    config.gate.max_staleness = staleness;
    const MemoryPlan chosen = plan(machine(0));
    const auto use = std::ranges::find(chosen.host.uses, "the published weights", &MemoryUse::what);
    return use->bytes / (2 * workload().parameters({}));
  };
  CHECK(
      (std::vector{copies(0), copies(1), copies(2), copies(8)} == std::vector<double>{2, 2, 3, 6}));
  config.serving.interrupt = true;
  CHECK(copies(8) == 2);
}

TEST_CASE_METHOD(Planned, "auto divides the free GPUs between the roles") {
  CHECK(counts_of(plan(machine(0))) == std::pair(1, 1));
  CHECK(counts_of(plan(machine(3))) == std::pair(1, 2));
  CHECK(counts_of(plan(machine(8))) == std::pair(4, 4));
  Machine shared = machine(8);
  shared.gpus.cards[0].free_bytes = shared.gpus.cards[5].free_bytes = 1 << 30;
  CHECK(counts_of(plan(shared)) == std::pair(3, 3));
  SECTION("a count that is set leaves the rest to the other role") {
    config.generation_count = 6;
    CHECK(counts_of(plan(machine(8))) == std::pair(2, 6));
  }
  SECTION("no learner is left without a group") {
    config.optimizer.minibatches = 4;
    CHECK(counts_of(plan(machine(8))) == std::pair(2, 6));
  }
  SECTION("a toy model takes one for each") {
    model = {100, 1000, 64, 64, 2, 2, 2, 32};
    CHECK(counts_of(plan(machine(8))) == std::pair(1, 1));
  }
}

TEST_CASE_METHOD(Planned, "the plan has room for the longest sample, whatever the micro-batch") {
  config.sampling.max_new_tokens = 16'384;
  CHECK(plan(machine(2, 48)).config.learner.recompute == true);
  CHECK(plan(machine(2, 140)).config.learner.recompute == false);
  CHECK(plan(machine(0, 0, 64e9)).config.learner.recompute == true);
  config.learner.recompute = config.learner.offload = false;
  CHECK(remedies(machine(2, 48)).at(0) == Remedy{"learner.recompute=auto"});
}

TEST_CASE_METHOD(Planned, "more memory never makes a trial stop fitting, nor overfills anything") {
  use_8b();
  const int gpus = GENERATE(1, 2, 4);
  bool has_fitted = false;
  for (int gigabytes = 20; gigabytes <= 200; gigabytes += 12) {
    const MemoryPlan next = plan(machine(gpus, gigabytes));
    REQUIRE((next.fits() || !has_fitted));
    has_fitted = next.fits();
    for (const Budget& gpu : next.gpus) CHECK((!has_fitted || gpu.needed() <= gigabytes * 1e9));
  }
  CHECK(has_fitted);
}

TEST_CASE_METHOD(Planned, "with LoRA a KL term costs no copy of the weights") {
  use_8b();
  config.learner = {.micro_batch_tokens = 1024, .recompute = true, .offload = false};
  const auto cost_of_kl = [&] {
    config.objective.kl_coef = 0;
    const double without = plan(machine(2, 300)).gpus[0].needed();
    config.objective.kl_coef = 0.1;
    return plan(machine(2, 300)).gpus[0].needed() - without;
  };
  CHECK(cost_of_kl() > 16e9);
  config.model.lora_rank = 16;
  CHECK(cost_of_kl() < 0.5e9);
}

TEST_CASE_METHOD(Planned, "a remedy is one change if that is enough, and one that is allowed") {
  use_8b();
  config.optimizer.passes = 2;
  const Machine small_host = machine(1, 80, 150e9);
  CHECK(remedies(small_host) == std::vector<Remedy>{{"train.passes=1"}, {"model.lora_rank=16"}});
  CHECK(remedies(small_host, /*is_resume=*/true).empty());
  const Machine larger = present(machine_that_fits(config, workload(), small_host));
  CHECK(larger.gpus.cards.size() == 1);
  CHECK(plan(larger).fits());
  CHECK_FALSE(plan({larger.gpus, larger.memory - 1e9}).fits());

  const Remedy combined = remedies(machine(1, 24, 64e9)).at(0);
  CHECK(combined.at(0) == "model.lora_rank=16");
  CHECK(combined.at(1).starts_with("sampling.max_new_tokens="));
}

TEST_CASE_METHOD(Planned,
                 "with other hosts, all shard alike and each settles the rest for itself") {
  use_8b();
  config.cluster.listen = "auto";
  config.learner.count = 2;
  config.learner_needs.gpus = config.generation_needs.gpus = 1;
  const MemoryPlan launch = plan_for_any_hosts(config, workload(), {});
  CHECK(launch.config.learner.is_sharded());

  Inputs inputs;
  inputs.placement = launch.placement;
  inputs.cache_tokens = launch.cache_tokens;
  const auto settled = [&](Role role, std::int64_t gigabytes) {
    inputs.host.capacity.gpu_bytes = {gigabytes * 1'000'000'000};
    return settle_on_this_host(launch.config, workload(), inputs, role, 0, 0);
  };
  CHECK(settled(Role::kLearner, 140).learner.offload == false);
  CHECK(settled(Role::kLearner, 80).learner.offload == true);
  CHECK(settled(Role::kGeneration, 140).serving.update_in_place == false);
  CHECK(settled(Role::kGeneration, 40).serving.update_in_place == true);
}

}  // namespace
}  // namespace sluice
