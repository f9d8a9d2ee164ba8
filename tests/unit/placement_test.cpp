#include "actors/config/placement.h"

#include "cli/launcher/gpus.h"
#include "runtime/base/errors.h"
#include "tests/support/catch.h"

namespace sluice {
namespace {

using Gpus = std::map<std::string, int>;

gpu::Survey gpus(int count) {
  return {std::vector(count, gpu::DeviceProperties{"H100", 90, 80'000'000'000}),
          count == 0 ? "no driver" : ""};
}

struct Fixture {
  [[nodiscard]] std::string refusal(const gpu::Survey& survey) const {
    try {
      static_cast<void>(place(config, survey));
    } catch (const UserError& error) {
      return error.what();
    }
    return "";
  }

  Config config;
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

TEST_CASE_METHOD(Fixture, "a tensor-parallel server has neighbouring GPUs to itself") {
  config.learner.count = 3;
  config.generation_count = config.serving.tensor_parallel = 2;
  const Placement placement = place(config, gpus(8));
  CHECK(placement.tenants_of(3).empty());
  for (const int gpu : {4, 5, 6, 7})
    CHECK(placement.tenants_of(gpu) ==
          std::vector<std::string>{gpu < 6 ? "generation-0" : "generation-1"});
  CHECK(placement.transport == Transport::kNccl);
  CHECK(mentions(refusal(gpus(7)), "gives generation-1 2 neighbouring GPUs"));
}

TEST_CASE_METHOD(Fixture, "turns are taken only by one learner and one server on one GPU") {
  config.serving.take_turns = true;
  CHECK(refusal(gpus(1)).empty());
  for (const int count : {0, 2})
    CHECK(mentions(refusal(gpus(count)), "generation.take_turns needs"));
  config.generation_count = 2;
  CHECK(mentions(refusal(gpus(1)), "generation.take_turns needs"));
}

}  // namespace
}  // namespace sluice
