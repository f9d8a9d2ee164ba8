#include "tests/tensor/step_costs.h"

#include <ATen/ops/zeros.h>

#include "generation/engine/generation_engine.h"
#include "generation/scheduler/scheduler.h"
#include "tests/strict/counts.h"
#include "tests/support/groups.h"
#include "tests/support/policy.h"
#include "tests/support/requests.h"

namespace sluice {
namespace {

// Any other device counts nothing.
Json counts_during(const std::function<void()>& work) {
  auto* counter = dynamic_cast<strict::Counter*>(&gpu::backend());
  const strict::Counts before = counter != nullptr ? counter->counts() : strict::Counts();
  work();
  if (counter == nullptr) return Json::object();
  const strict::Counts counts = counter->counts() - before;
  return {{"launches", counts.launches},
          {"graph_launches", counts.graph_launches},
          {"graph_kernels", counts.graph_kernels},
          {"bytes_to_device", counts.bytes_to_device},
          {"waits", counts.waits}};
}

StartingModel random_model(const ModelSpec& model) {
  return {model, {"", Precision::kBfloat16, Init::kRandom}};
}

}  // namespace

Json decode_step_costs(const ModelSpec& model, const Json& request) {
  constexpr int kSamples = 8;
  constexpr int kWarmUpSteps = 2;
  const int groups = request["groups"];
  const int prompt = request["prompt"];
  const int sampled = request["sampled"];
  const int steps = request["steps"];
  const int length = sampled + steps + 64;
  SchedulerOptions scheduling{.cache_tokens = groups * (prompt + 16 + (kSamples * (length + 16))),
                              .token_budget = SchedulerOptions::kMostAutoTokens};
  INVARIANT(!model.window());
  if (model.delta_net() != nullptr) scheduling.model.states = groups * (1 + kSamples);
  const StartingModel start = random_model(model);
  const at::TensorOptions options = compute_options(Precision::kBfloat16, test_gpu());
  GenerationEngine engine({start, scheduling, options, {.update_in_place = true}});
  const at::Tensor weights = at::zeros({start.trained_layout().size}, options.device(at::kCPU));
  start.trained()({0, weights.numel()}, weights);
  engine.run(StagedWeights{{}, Frame(memory_of<char>(weights), nullptr)});

  Scheduler scheduler(scheduling, {static_cast<int>(model.vocabulary), INT32_MAX});
  scheduler.set_version({0});
  for (int id = 0; id < groups; ++id) {
    Request group = request_for(id, 1, kSamples, length);
    group.prompt = Array<Token>(std::vector(prompt, id));
    INVARIANT(!scheduler.submit(group));
  }
  const auto next_plan = [&] {
    std::optional<StepPlan> plan =
        scheduler.is_between_steps() ? scheduler.plan() : scheduler.plan_ahead();
    INVARIANT(plan.has_value());
    return *std::move(plan);
  };
  // The samples are filled in without the model, and then an update has them all prefilled.
  for (int step = 0; step < sampled; ++step)
    static_cast<void>(
        scheduler.apply(std::vector<SampledToken>(next_plan().sample_requests.size())));
  scheduler.set_version({1});
  StepJob job{{next_plan()}};
  for (; !job.plans[0].only_decodes(); job = {{next_plan()}})
    static_cast<void>(scheduler.apply(engine.run(job).drawn));
  INVARIANT(job.plans[0].batch.size() == std::int64_t{groups} * kSamples);

  Json costs;
  std::vector<double> seconds;
  for (int step = -kWarmUpSteps; step < steps; ++step) {
    const Instant begin = std::chrono::steady_clock::now();
    costs = counts_during([&] {
      job.plans.push_back(next_plan());
      static_cast<void>(scheduler.apply(engine.run(std::exchange(job, {})).drawn));
    });
    if (step >= 0) seconds.push_back(in_seconds(std::chrono::steady_clock::now() - begin));
  }
  costs["seconds"] = seconds;
  return costs;
}

Json learner_pass_costs(const ModelSpec& model) {
  SmallPolicy policy;
  policy.settings.text.start = random_model(model);
  Trainer trainer(policy.settings);
  trainer.run(LoadJob{});
  const TextGroup group = group_of({1, 2}, {{3, 4}, {5, 6, 7}}, {1, 0});
  return counts_during([&] { trainer.run(AccumulateJob{{group, group}}); });
}

}  // namespace sluice
