// The memory plan against the peaks that a GPU's allocator measures. These need a GPU or the strict
// device, so they are hidden from a plain run.

#include <ATen/ops/empty.h>
#include <fcntl.h>

#include <random>

#include "actors/config/cache_sizes.h"
#include "actors/config/memory_plan.h"
#include "actors/protocol/names.h"
#include "generation/engine/model_runner.h"
#include "generation/scheduler/scheduler.h"
#include "model/io/model_folder.h"
#include "model/tensors/gpu_memory.h"
#include "model/tensors/tensors.h"
#include "tests/support/groups.h"
#include "tests/support/model_shape.h"
#include "tests/support/policy.h"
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
    plan.placement.transport = Transport::kCudaIpc;
    plan.cache_tokens = 4096;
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

  // LoRA adapts a model on the disk.
  void use_lora() {
    const Layout layout(model.spec());
    const Array<float> values(std::vector<float>(layout.size, 0.01F));
    const File file(folder.path() / kWeightsFile, O_WRONLY | O_CREAT);
    for (const Frame& piece : to_safetensors(layout.tensors, values, 0)) file.write(piece.span());
    start.folder = folder.path();
    start.fingerprint = read_stored_model(folder.path(), layout, "").fingerprint;
    config.model.init = Init::kPretrained;
    config.model.lora_rank = 8;
  }

  void check_peak_of(const std::string& actor, const auto& work) {
    start.spec = model.spec();
    start.options = config.model;
    const at::TensorOptions options = compute_options(config.model.dtype, test_gpu());
    static_cast<void>(at::empty({1}, options));
    const GpuMemoryMeter meter(options.device());
    work(options);
    const double planned = planned_bytes(config, start.spec, prompt, plan, actor);
    const auto peak = static_cast<double>(meter.peak());
    if (!random)
      fmt::print("{} planned {:.0f} bytes for a peak of {:.0f}: {:.3f} times\n", actor, planned,
                 peak, planned / peak);
    CAPTURE(actor);
    // cuBLAS takes its workspaces from LibTorch's allocator. The plan has them in its reserve.
    const double workspaces = options.device().is_cuda() ? 128e6 : 0;
    CHECK(planned + workspaces >= peak);
    if (!random) CHECK(planned <= 1.25 * peak);
  }

  int up_to(int most) {
    if (!random || (*random)() % 2 == 0) return most;
    return 1 + static_cast<int>((*random)() % most);
  }

  void check_learner() {
    check_peak_of(kLearner, [&](const at::TensorOptions& /*options*/) {
      settings.text.gradient = {config.settled_objective(), 1, plan.recompute};
      settings.text.micro_batch_tokens = config.learner.micro_batch_tokens;
      settings.optimizer = config.optimizer;
      settings.route.transport = plan.placement.transport;
      const int samples = config.sampling.group_size;
      Rewards rewards(samples, 0);
      rewards[0] = 1;
      std::vector<Group> batch;
      for (int group = 0; group < config.gate.groups_per_step; ++group) {
        std::vector<std::vector<Token>> completions(samples);
        for (auto& tokens : completions) tokens.assign(up_to(config.sampling.max_new_tokens), 2);
        if (has_one_long_sample) completions.back().resize(10);
        batch.emplace_back(group_of(std::vector(up_to(prompt), 1), completions, rewards));
      }
      Trainer trainer(settings);
      trainer.run(LoadJob{});
      std::vector<int> minibatches;
      for (std::span rest(batch); !rest.empty();) {
        const auto pack = rest.first(count_for_a_pack(rest, config.learner.micro_batch_tokens));
        trainer.run(AccumulateJob{{pack.begin(), pack.end()}});
        rest = rest.subspan(pack.size());
      }
      while (minibatches.size() < batch.size())
        minibatches.push_back(static_cast<int>(minibatches.size()) % config.optimizer.minibatches);
      REQUIRE(trainer.run(UpdateJob{.step = {1}, .minibatches = minibatches}).weights);
      trainer.run(SnapshotJob{});
    });
  }

  // The samples are filled in without the model, and then an update has them all prefilled.
  void check_server() {
    check_peak_of(generation_name(0), [&](const at::TensorOptions& options) {
      const SchedulerOptions scheduling =
          CacheSizes(config, start.spec, prompt).scheduling(static_cast<int>(plan.cache_tokens));
      ModelRunner runner(start, scheduling, options, {});
      const at::Tensor weights =
          start.trained(start.trained_layout().whole(), options.device(at::kCPU));
      Publisher publisher({}, /*on_gpu=*/false, weights.nbytes(), 1);
      const Offer offer = publisher.publish(memory_of<char>(weights));
      runner.run(present(runner.run(FetchJob{{{0}, offer.handle}}).weights));

      Scheduler scheduler(scheduling, {2000, 20'000});
      scheduler.set_version({0});
      const int length = config.sampling.max_new_tokens;
      for (int group = 0; group < config.gate.most_in_flight(); ++group)
        REQUIRE_FALSE(
            scheduler.submit(request_for(group, prompt, config.sampling.group_size, length)));
      for (int step = 0; step < length - 2; ++step) {
        const StepPlan next = present(scheduler.plan());
        if (step < 3) runner.run(next);
        static_cast<void>(scheduler.apply(
            std::vector<SampledToken>(next.sample_requests.size()),
            std::vector<ExpertId>(next.batch.size() * scheduling.model.routing_width)));
      }
      scheduler.set_version({1});
      while (const auto next = scheduler.plan()) {
        const auto [drawn, routing] = runner.run(*next);
        static_cast<void>(scheduler.apply(drawn, routing));
      }
    });
  }

  StartingModel& start = settings.text.start;
  ModelShape model{.heads = 4, .kv_heads = 2, .tied = true, .qk_norm = true};
  Config config;
  MemoryPlan plan;
  int prompt = 100;
  bool has_one_long_sample = false;
  std::optional<std::mt19937> random;  // If set, some lengths are below their limits.
};

TEST_CASE_METHOD(FullTrial, "a learner's peak is within its plan", "[.][device][memory]") {
  plan.recompute = GENERATE(false, true);
  SECTION("whole groups in a pack") {}
  SECTION("in float32") { config.model.dtype = Precision::kFloat32; }
  SECTION("with a reference model") { config.objective.kl_coef = 0.1; }
  SECTION("with LoRA") { use_lora(); }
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
  plan.recompute = GENERATE(false, true);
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
  plan.recompute = maybe();
  check_learner();
  check_server();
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
    plan.cache_tokens = 34'000;
  }
  check_server();
}

}  // namespace
}  // namespace sluice
