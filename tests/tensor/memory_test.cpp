// The memory plan against the peaks that a GPU's allocator measures. These need a GPU or the strict
// device, so they are hidden from a plain run.

#include <ATen/ops/empty.h>
#include <fcntl.h>

#include <random>

#include "actors/plan/learner_memory.h"
#include "actors/plan/server_memory.h"
#include "generation/engine/generation_engine.h"
#include "generation/scheduler/scheduler.h"
#include "model/tensors/gpu_memory.h"
#include "model/tensors/tensors.h"
#include "tests/support/groups.h"
#include "tests/support/model_shape.h"
#include "tests/support/ranks.h"
#include "tests/support/requests.h"
#include "tests/support/tensor_catch.h"

namespace sluice {
namespace {

// A trial whose prompts and samples are all as long as its settings allow.
struct FullTrial : SmallPolicy {
  FullTrial() {
    model.vocabulary = 2000;
    model.context = 20'000;
    model.hidden = 128;
    model.intermediate = 384;
    model.layers = 4;
    model.head_dim = 32;
    config.model = {"", Precision::kBfloat16, Init::kRandom};
    config.sampling = {.group_size = 4, .max_new_tokens = 100};
    config.gate.groups_per_step = 4;
    config.gate.max_staleness = 0;
  }

  void use_narrow_layers() {
    model.hidden = 64;
    model.intermediate = 128;
    model.layers = 2;
    model.heads = 2;
    model.kv_heads = 1;
  }

  void use_gemmas_layers() {
    model.window = 40;
    model.norms_outputs = true;
    model.head_dim = 256;
    model.heads = 2;
    model.kv_heads = 1;
  }
  // The plan allows for the most padding, which is that of spans just over one chunk long.
  void use_delta_net() {
    prompt = 65;
    config.sampling.max_new_tokens = 67;
    config.gate.groups_per_step = 3;
    model.delta_net = {2, 4, 64, 64, 4};
    model.output_gate = true;
  }
  void use_experts() { model.moe = {16, 4, 64, true, 64}; }

  void use_lora() {
    start.spec = model.spec();
    sluice::use_lora(*this, 8);
    config.model.init = Init::kPretrained;
    config.model.lora_rank = 8;
  }

  // Each of the GPUs must stay within the plan, and the fullest must come close to it.
  void check_peak_of(const char* actor, int gpus, double planned, const auto& work) {
    start.spec = model.spec();
    start.options = config.model;
    std::vector<GpuMemoryMeter> meters;
    for (int gpu = 0; gpu < gpus; ++gpu) {
      const at::TensorOptions options = compute_options(config.model.dtype, gpu);
      static_cast<void>(at::empty({1}, options));
      meters.emplace_back(options.device());
    }
    work(meters[0]);
    double peak = 0;
    for (const GpuMemoryMeter& meter : meters) peak = std::max<double>(peak, meter.peak());
    if (!random)
      fmt::print("{} planned {:.0f} bytes for a peak of {:.0f}: {:.3f} times\n", actor, planned,
                 peak, planned / peak);
    CAPTURE(actor);
    // cuBLAS takes its workspaces from LibTorch's allocator. The plan has them in its reserve.
    const double workspaces = gpu::strict_device().empty() ? 128e6 : 0;
    CHECK(planned + workspaces >= peak);
    if (!random) CHECK(planned <= most_over_peak * peak);
  }

  int up_to(int most) {
    if (!random || (*random)() % 2 == 0) return most;
    return 1 + static_cast<int>((*random)() % most);
  }

  // Returns the bytes that rank 0 holds between steps. Every rank gets a whole batch.
  double check_learner() {
    const Workload workload(model.spec(), prompt);
    const LearnerMemory memory(config, workload, /*on_gpu=*/true);
    const LearnerOptions& learner = config.learner;
    double state = 0;
    check_peak_of(
        "a learner", learner.ranks(), memory.state() + memory.step(),
        [&](const GpuMemoryMeter& meter) {
          ActivationMode mode =
              learner.recomputes() ? ActivationMode::kInputs : ActivationMode::kActivations;
          if (learner.offload_inputs == true) mode = ActivationMode::kInputsOnHost;
          settings.text.gradient = {config.settled_objective(), 1, mode};
          settings.text.micro_batch_tokens = learner.token_budget();
          settings.text.waits_for_whole_batches = true;
          settings.optimizer = config.optimizer;
          settings.sharding.splits_weights = learner.is_sharded();
          settings.offloads = learner.offload == true;
          const int samples = config.sampling.group_size;
          Rewards rewards(samples, 0);
          rewards[0] = 1;
          std::vector<Group> batch;
          for (int group = 0; group < config.gate.groups_per_step; ++group) {
            std::vector<std::vector<Token>> completions(samples);
            for (auto& tokens : completions)
              tokens.assign(up_to(config.sampling.max_new_tokens), 2);
            if (has_one_long_sample) completions.back().resize(10);
            batch.emplace_back(group_of(std::vector(up_to(prompt), 1), completions, rewards));
          }
          Ranks ranks(settings, learner.ranks());
          REQUIRE(ranks.train(Shares(learner.ranks(), batch)).weights);
          state = static_cast<double>(meter.current());
        });
    return state;
  }

  // The samples are filled in without the model, and then an update has them all prefilled.
  void check_server() {
    const Workload workload(model.spec(), prompt);
    const ServerMemory memory(config, workload, /*on_gpu=*/true);
    check_peak_of(
        "a server", config.serving.ranks(), memory.peak(cache_tokens),
        [&](const GpuMemoryMeter& /*meter*/) {
          const at::TensorOptions options = compute_options(config.model.dtype, 0);
          const SchedulerOptions scheduling = memory.cache().scheduling(cache_tokens);
          GenerationEngine runner({start, scheduling, options, config.serving});
          const at::Tensor weights =
              at::zeros({start.trained_layout().size}, options.device(at::kCPU));
          start.trained()({0, weights.numel()}, weights);
          Publisher publisher({}, /*on_gpu=*/false, weights.nbytes(), 1);
          const Offer offer =
              publisher.publish([&](const auto& sink) { sink(memory_of<char>(weights)); });
          runner.run(present(runner.run(FetchJob{{{0}, offer.handle}}).weights));

          Scheduler scheduler(scheduling, {2000, 20'000});
          scheduler.set_version({0});
          const int length = config.sampling.max_new_tokens;
          for (int group = 0; group < config.gate.most_in_flight(); ++group)
            REQUIRE_FALSE(
                scheduler.submit(request_for(group, prompt, config.sampling.group_size, length)));
          for (int step = 0; step < length - 2; ++step) {
            const StepPlan next = present(scheduler.plan());
            if (step < 3) runner.run(StepJob{{next}});
            static_cast<void>(scheduler.apply(
                std::vector<SampledToken>(next.sample_requests.size()),
                std::vector<ExpertId>(next.batch.size() * scheduling.model.routing_width)));
          }
          scheduler.set_version({1});
          while (const auto next = scheduler.plan()) {
            const TokensSampled tokens = runner.run(StepJob{{*next}});
            static_cast<void>(scheduler.apply(tokens.drawn, tokens.routing));
          }
        });
  }

  StartingModel& start = settings.text.start;
  ModelShape model{.heads = 4, .kv_heads = 2, .tied = true, .qk_norm = true};
  Config config;
  int cache_tokens = 4096;
  double most_over_peak = 1.25;
  int prompt = 100;
  bool has_one_long_sample = false;
  std::optional<std::mt19937> random;  // If set, some lengths are below their limits.
};

TEST_CASE_METHOD(FullTrial, "a learner's peak is within its plan", "[.][device][memory]") {
  config.learner.recompute = GENERATE(false, true);
  SECTION("whole groups in a pack") {}
  SECTION("in float32") { config.model.dtype = Precision::kFloat32; }
  SECTION("with a reference model") { config.objective.kl_coef = 0.1; }
  SECTION("with LoRA") {
    use_lora();
    // Logits are most of this peak, and the plan allows for a pack that is full of sampled tokens.
    prompt = 8;
    config.sampling.max_new_tokens = 127;
  }
  SECTION("with several updates a step") { config.optimizer.passes = 2; }
  SECTION("with a large vocabulary") { model.vocabulary = 20'000; }
  SECTION("with biases, a wide MLP and no norm of the heads") {
    model.qkv_bias = true;
    model.qk_norm = false;
    model.intermediate = 768;
  }
  SECTION("with heads that share no keys") { model.kv_heads = model.heads; }
  SECTION("with heads too wide for FlashAttention") { model.head_dim = 160; }
  SECTION("with sliding windows") { use_gemmas_layers(); }
  SECTION("with DeltaNet") { use_delta_net(); }
  SECTION("with experts") { use_experts(); }
  SECTION("with experts and LoRA") {
    use_experts();
    use_lora();
  }
  SECTION("a group over the budget") { config.sampling.max_new_tokens = 500; }
  SECTION("a long prompt with many short samples") {
    prompt = 1500;
    config.sampling = {.group_size = 16, .max_new_tokens = 20};
    config.gate.groups_per_step = 1;
  }
  check_learner();
}

TEST_CASE_METHOD(FullTrial, "a learner's peak is within its plan with a sample of 16k tokens",
                 "[.][device][memory]") {
  use_narrow_layers();
  has_one_long_sample = true;
  config.learner.recompute = GENERATE(false, true);
  config.sampling = {.group_size = 2, .max_new_tokens = 16'384};
  config.gate.groups_per_step = 1;
  check_learner();
}

TEST_CASE_METHOD(FullTrial, "no peak is over its plan, whatever the shapes and settings",
                 "[.][device][memory]") {
  const int seed = GENERATE(range(0, 60));
  CAPTURE(seed);
  std::mt19937 rng(seed);
  random = rng;
  const auto one_of = [&](const std::vector<int>& all) { return all[rng() % all.size()]; };
  const auto maybe = [&] { return rng() % 3 == 0; };
  model.vocabulary = one_of({300, 2000});
  model.hidden = one_of({32, 96});
  model.intermediate = one_of({32, 100, 400});
  model.layers = one_of({1, 2, 5});
  model.kv_heads = one_of({1, 2});
  model.heads = model.kv_heads * one_of({1, 3, 8});
  model.head_dim = one_of({8, 20, 40});
  model.tied = maybe();
  model.qk_norm = maybe();
  model.qkv_bias = model.output_bias = model.mlp_bias = maybe();
  prompt = one_of({1, 30, 250});
  config.sampling = {.group_size = one_of({2, 9}), .max_new_tokens = one_of({3, 20, 120})};
  config.gate.groups_per_step = one_of({1, 4});
  config.learner.micro_batch_tokens = one_of({50, 400, 1024});
  config.scheduler.token_budget = one_of({64, 2048});
  config.objective.kl_coef = maybe() ? 0.1 : 0;
  config.objective.entropy_coef = maybe() ? 0.1 : 0;
  config.optimizer.passes = maybe() ? 2 : 1;
  if (maybe()) config.objective.algorithm = Algorithm::kGspo;
  if (maybe()) config.model.dtype = Precision::kFloat32;
  if (seed >= 30) {
    model.output_gate = maybe();
    model.norms_outputs = maybe();
    if (maybe()) model.window = one_of({5, 64});
    if (seed % 2 == 0) model.delta_net = {1, one_of({1, 3}), one_of({8, 32}), one_of({16, 40}), 4};
    if (seed % 3 == 0)
      model.moe = {one_of({4, 32}), one_of({1, 4}), one_of({8, 50}), true, one_of({0, 64})};
  }
  if (maybe()) use_lora();
  config.learner.recompute = maybe();
  check_learner();
  check_server();

  config.learner.count = has_devices_for(3) ? one_of({2, 3}) : 1;
  config.learner.shard = seed % 4 > 0;
  config.learner.offload = maybe();
  config.learner.offload_inputs = config.learner.recomputes() && maybe();
  config.serving.update_in_place = true;
  if (model.heads % 2 == 0 && !model.delta_net && has_devices_for(2))
    config.serving.tensor_parallel = 2;
  if (seed % 2 == 1) check_learner();
  if (seed % 2 == 0) check_server();
}

TEST_CASE_METHOD(FullTrial, "in each mode the plan is at most 15% over the peak",
                 "[.][device][memory]") {
  most_over_peak = 1.15;
  config.gate.groups_per_step = 1;
  config.sampling.group_size = 2;
  config.scheduler.token_budget = 1024;
  config.learner.recompute = GENERATE(false, true);
  const int variant = GENERATE(0, 1, 2);
  if (variant == 1) config.objective.kl_coef = 0.1;
  if (variant == 2) use_lora();
  SECTION("learners") {
    config.learner.shard = GENERATE(false, true);
    config.learner.count = *config.learner.shard ? 4 : 1;
    config.learner.offload = GENERATE(false, true);
    config.learner.offload_inputs = config.learner.recomputes() && *config.learner.offload;
    if (has_devices_for(config.learner.ranks())) check_learner();
  }
  SECTION("servers") {
    config.serving = {.tensor_parallel = config.learner.recomputes() ? 2 : 1,
                      .update_in_place = true};
    if (variant != 1 && has_devices_for(config.serving.ranks())) check_server();
  }
}

TEST_CASE_METHOD(FullTrial, "a sharded rank of four holds at most 35% of a plain rank's state",
                 "[.][device][memory]") {
  if (!has_devices_for(4)) return;
  model.layers = 24;
  config.sampling.max_new_tokens = prompt = 4;
  const double plain = check_learner();
  config.learner = {.count = 4, .shard = true};
  const double sharded = check_learner();
  fmt::print("a rank of four holds {:.1f}% of a plain rank's state\n", 100 * sharded / plain);
  CHECK(sharded <= 0.35 * plain);
}

TEST_CASE_METHOD(FullTrial, "a server's peak is within its plan", "[.][device][memory]") {
  config.scheduler.token_budget = 1024;
  SECTION("in bfloat16") {}
  SECTION("in float32") { config.model.dtype = Precision::kFloat32; }
  SECTION("with LoRA") { use_lora(); }
  SECTION("with a large vocabulary") { model.vocabulary = 50'000; }
  SECTION("with sliding windows") { use_gemmas_layers(); }
  SECTION("with DeltaNet") { use_delta_net(); }
  SECTION("with experts") { use_experts(); }
  SECTION("with samples of 16k tokens") {
    use_narrow_layers();
    config.sampling = {.group_size = 2, .max_new_tokens = 16'384};
    config.gate.groups_per_step = 1;
    cache_tokens = 34'000;
  }
  check_server();
}

}  // namespace
}  // namespace sluice
