#include "actors/config/placement.h"

#include "actors/config/memory_plan.h"
#include "cli/launcher/gpus.h"
#include "runtime/base/errors.h"
#include "tests/support/catch.h"
#include "tests/support/model_shape.h"

namespace sluice {
namespace {

using Gpus = std::map<std::string, int>;

struct Fixture {
  Fixture() {
    config.model.dtype = Precision::kBfloat16;
    model.vocabulary = 151936;  // This is Qwen2.5-1.5B's shape.
    model.context = 32768;
    model.hidden = 1536;
    model.intermediate = 8960;
    model.layers = 28;
    model.heads = 12;
    model.kv_heads = 2;
    model.head_dim = 128;
    model.tied = true;
  }

  static gpu::Survey gpus(int count, double gigabytes = 80) {
    const gpu::DeviceProperties card{"H100", 90, static_cast<std::int64_t>(gigabytes * 1e9)};
    return {std::vector(count, card), count == 0 ? "no driver" : ""};
  }
  [[nodiscard]] std::string refusal(const gpu::Survey& survey) const {
    try {
      static_cast<void>(plan(survey));
    } catch (const UserError& error) {
      return error.what();
    }
    return "";
  }
  [[nodiscard]] MemoryPlan plan(const gpu::Survey& survey) const {
    return plan_memory(config, model.spec(), /*longest_prompt=*/256, survey, 256e9);
  }

  Config config;
  ModelShape model;
};

TEST_CASE_METHOD(Fixture,
                 "a learner and a server on one GPU need no NCCL, and the launcher says so") {
  CHECK(mentions(describe_placement(config, place(config, gpus(1)), gpus(1)),
                 "cuda_ipc: one GPU needs no NCCL"));
}

TEST_CASE_METHOD(Fixture, "the transport follows from the placement") {
  CHECK(place(config, gpus(0)).gpus.empty());
  CHECK(place(config, gpus(0)).transport == Transport::kSharedMemory);
  CHECK(place(config, gpus(1)).gpus == Gpus{{"learner-0", 0}, {"generation-0", 0}});
  CHECK(place(config, gpus(1)).transport == Transport::kCudaIpc);
  CHECK(place(config, gpus(2)).gpus == Gpus{{"learner-0", 0}, {"generation-0", 1}});
  CHECK(place(config, gpus(2)).transport == Transport::kNccl);
  config.generation_count = 2;  // One is beside the learner, and one is not.
  CHECK(place(config, gpus(2)).transport == Transport::kSharedMemory);
  config.learner_needs.gpus = 1;
  CHECK(place(config, gpus(2)).tenants_of(0) == std::vector<std::string>{"learner-0"});
  config.learner_needs.gpus = 0;
  CHECK(place(config, gpus(2)).gpus == Gpus{{"generation-0", 0}, {"generation-1", 1}});
  CHECK(place(config, gpus(2)).transport == Transport::kSharedMemory);
}

TEST_CASE_METHOD(Fixture, "in a cluster auto is a whole GPU, for a role that a GPU node fits") {
  config.cluster.node_types = {{"gpu", {2, 1, {}, {}}}};
  CHECK(place(config, gpus(0)).transport == Transport::kNccl);
  config.generation_needs.cpus = 3;
  const Placement placement = place(config, gpus(0));
  CHECK(placement.automatic.at(Role::kLearner) == AutoGpu::kWhole);
  CHECK(placement.automatic.at(Role::kGeneration) == AutoGpu::kNone);
  CHECK(placement.transport == Transport::kSharedMemory);
}

TEST_CASE_METHOD(Fixture, "a GPU that another program has filled is chosen last") {
  gpu::Survey survey = gpus(3);
  survey.cards[0].free_bytes = 1 << 30;
  CHECK(place(config, survey).gpus == Gpus{{"learner-0", 1}, {"generation-0", 2}});
}

TEST_CASE_METHOD(Fixture, "NCCL ranks share a GPU only when asked to") {
  config.learner.count = 2;
  CHECK_FALSE(place(config, gpus(2)).nccl_shares_a_gpu);
  CHECK(mentions(refusal(gpus(1)), "each needs a GPU of its own"));
  config.learner_needs.gpus = 0.25;
  CHECK(place(config, gpus(1)).nccl_shares_a_gpu);
  config.learner.count = 1;
  config.transport = Transport::kNccl;
  CHECK(place(config, gpus(1)).nccl_shares_a_gpu);
}

TEST_CASE_METHOD(Fixture, "what the GPUs cannot give is refused, with the key") {
  config.generation_needs.gpus = 1;
  CHECK(mentions(refusal(gpus(0)), "generation.gpus asks for a GPU, but there is none: no driver"));
  config.learner_needs.gpus = 1;
  CHECK(mentions(refusal(gpus(1)), "no room for generation-0 among 1 visible GPU."));
  config.learner_needs.gpus.reset();
  CHECK(mentions(refusal(gpus(1)), "no room for generation-0"));
  CHECK(mentions(refusal({{{"T4", 75, 1}}}), "T4 is older than Ampere"));
  config.transport = Transport::kCudaIpc;
  CHECK(mentions(refusal(gpus(2)), "cuda_ipc needs the learner and the servers on one GPU"));
}

TEST_CASE_METHOD(Fixture, "the cache gets what the GPU's other tenants leave") {
  constexpr double kTokenBytes = 2 * 2 * 28 * 2 * 128;
  const double alone = static_cast<double>(plan(gpus(2)).cache_tokens) * kTokenBytes / 1e9;
  const double beside_a_learner =
      static_cast<double>(plan(gpus(1)).cache_tokens) * kTokenBytes / 1e9;
  CHECK((alone > 60 && alone < 80 - 6.2));
  CHECK((beside_a_learner > 25 && beside_a_learner < 80 - 6.2 - 30.9));
  CHECK(mentions(refusal(gpus(2, 24)),
                 "for learner-0, and has 24.0 free:\n    27.8 GB for the weights, gradient and "
                 "optimizer (model.path"));
  config.learner.count = 4;
  CHECK(refusal(gpus(5, 24)).empty());
  config.scheduler.cache_tokens = 1'000'000;
  CHECK(mentions(refusal(gpus(5, 24)), "28.7 GB for the KV cache (generation.cache_tokens)"));
}

TEST_CASE_METHOD(Fixture, "the plan has room for the longest sample, whatever the micro-batch") {
  CHECK_FALSE(plan(gpus(1)).recompute);
  const std::int64_t beside_short_samples = plan(gpus(1)).cache_tokens;
  config.sampling.max_new_tokens = 16'384;
  CHECK(plan(gpus(1)).recompute);
  CHECK(plan(gpus(1)).cache_tokens < beside_short_samples);
  CHECK_FALSE(plan(gpus(2, 140)).recompute);

  config.learner.recompute = false;
  CHECK(mentions(refusal(gpus(2, 48)), "With learner.recompute=auto it would fit"));
  config.learner.recompute.reset();
  CHECK(refusal(gpus(2, 48)).empty());
  CHECK(
      mentions(refusal(gpus(2, 32)), "activations of up to 16640 tokens (sampling.max_new_tokens"));
}

TEST_CASE_METHOD(Fixture, "on a CPU, long samples turn recomputing on and refuse nothing") {
  config.sampling.max_new_tokens = 30'000;
  CHECK(plan_memory(config, model.spec(), 256, gpus(0), 64e9).recompute);
  config.sampling.max_new_tokens = 100;
  CHECK_FALSE(plan_memory(config, model.spec(), 256, gpus(0), 64e9).recompute);
}

TEST_CASE_METHOD(Fixture,
                 "8B on eight GPUs publishes through the host, since NCCL's buffers don't fit") {
  model.hidden = 4096;
  model.intermediate = 12288;
  model.layers = 36;
  model.heads = 32;
  model.kv_heads = 8;
  model.tied = false;
  config.learner.count = 6;
  config.generation_count = 2;
  CHECK(plan(gpus(8)).placement.transport == Transport::kSharedMemory);
  CHECK(plan(gpus(8, 140)).placement.transport == Transport::kNccl);
  config.transport = Transport::kNccl;
  CHECK(mentions(refusal(gpus(8)), "for learner-0, and has 80.0 free"));
}

TEST_CASE_METHOD(Fixture, "more memory never leaves a server a far smaller cache") {
  config.sampling.max_new_tokens = 4096;
  std::int64_t largest = 0;
  for (int tenths = 420; tenths < 800; ++tenths) {
    if (!refusal(gpus(1, tenths / 10.0)).empty()) continue;
    const MemoryPlan next = plan(gpus(1, tenths / 10.0));
    if (next.placement.transport == Transport::kCudaIpc) CHECK(next.cache_tokens > largest / 3);
    largest = std::max(largest, next.cache_tokens);
  }
  CHECK(plan(gpus(1, 46)).placement.transport == Transport::kSharedMemory);
  CHECK(plan(gpus(1)).placement.transport == Transport::kCudaIpc);
}

}  // namespace
}  // namespace sluice
