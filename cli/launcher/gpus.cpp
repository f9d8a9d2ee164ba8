// Surveys this machine's GPUs, and describes for the user where the actors will run. The survey
// runs in a child process, because the launcher does not load LibTorch.

#include "cli/launcher/gpus.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdlib>

#include "cli/process/actor_process.h"
#include "runtime/wire/serialize.h"

namespace sluice {
namespace {

bool gpus_are_hidden() {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return visible != nullptr && (visible[0] == '\0' || visible[0] == '-');
}

bool wants_gpus(const Config& config) {
  const ResourceOptions& learner = config.learner_needs;
  const ResourceOptions& server = config.generation_needs;
  if (config.cluster.head.gpus == 0) return false;
  const bool asked = learner.gpus > 0 || server.gpus > 0 || config.rollout_needs.gpus > 0;
  // The survey runs even if it can only explain why there is no GPU.
  if (asked && !config.cluster.is_open()) return true;
  if (!config.task.traits().trains_language_model && !asked) return false;
  // An unset `gpus` means auto, which uses a GPU if there is one.
  return (asked || !learner.gpus || !server.gpus) && may_have_gpus();
}

}  // namespace

bool may_have_gpus() { return gpu::has_driver() && !gpus_are_hidden(); }

gpu::Survey survey_gpus(const Config& config, StopRequests& stop) {
  return wants_gpus(config) ? survey_gpus(stop) : gpu::Survey();
}

gpu::Survey survey_gpus(StopRequests& stop) {
  const std::string answer = stop.output_of({{engine_program(), "survey"}}, "the search for GPUs");
  return from_msgpack<gpu::Survey>(answer);
}

std::string describe_placement(const Config& config, const Placement& placement,
                               const gpu::Survey& survey) {
  std::string text =
      fmt::format("actors  manager, {} rollout, {} generation, {} learner{}", config.rollout_count,
                  config.servers(), config.learner.ranks(),
                  placement.gpus.empty() && !config.cluster.is_open() &&
                          config.cluster.head.cpus != 0 && !config.backend().is_remote
                      ? ", all on this machine's CPU"
                      : "");
  if (config.cluster.is_open()) {
    return fmt::format(
        "{}\nweights by {}{}", text, name_of(placement.transport),
        placement.transport == Transport::kSharedMemory ? ", and by stream between hosts" : "");
  }
  std::vector<int> unused;
  for (int gpu = 0; gpu < std::ssize(survey.cards); ++gpu) {
    const std::vector<std::string> tenants = placement.tenants_of(gpu);
    if (tenants.empty()) {
      unused.push_back(gpu);
    } else {
      text +=
          fmt::format("\nGPU {:<4}{} ({})", gpu, fmt::join(tenants, ", "), survey.cards[gpu].name);
    }
  }
  text += fmt::format("\nweights by {}{}",
                      config.backend().is_remote ? "disk" : name_of(placement.transport),
                      placement.transport == Transport::kCudaIpc ? ": one GPU needs no NCCL" : "");
  if (!unused.empty() && !config.backend().is_remote) {
    text += fmt::format("\nwarning: GPU {} unused. A higher {}.count would use more",
                        fmt::join(unused, ", "),
                        config.generation_needs.gpus == 0 ? "learner" : "generation");
  }
  if (!survey.why_none.empty()) {
    text += fmt::format("\nwarning: this machine's GPUs are unused: {}", survey.why_none);
  }
  if (placement.nccl_shares_a_gpu) {
    text += "\nwarning: NCCL ranks share a GPU, which is slow and which NVIDIA does not support";
  }
  return text;
}

}  // namespace sluice
