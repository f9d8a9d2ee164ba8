// The entry point of `sluice-engine`, which runs the actors that load LibTorch and CUDA: learners
// and generation servers. Sluice starts this program; users never do.

#include <malloc.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <torch/headeronly/version.h>

#include <cstdio>
#include <cstdlib>
#include <new>

#include "actors/config/cache_sizes.h"
#include "actors/config/memory_plan.h"
#include "actors/generation/generation.h"
#include "actors/learner/learner.h"
#include "actors/learner/learner_rank.h"
#include "cli/engine/nccl_settings.h"
#include "cli/engine/on_device.h"
#include "cli/process/actor_host.h"
#include "cli/process/adapted_model.h"
#include "cli/process/control_task.h"
#include "cli/process/engine_facts.h"
#include "cli/process/standby.h"
#include "generation/engine/model_runner.h"
#include "gpu/gpu.h"
#include "learner/trainer/trainer.h"
#include "model/spec/families/families.h"
#include "model/tensors/gpu_libraries.h"
#include "model/tensors/tensors.h"
#include "runtime/os/machine.h"
#include "runtime/wire/serialize.h"

namespace sluice {
namespace {

// Makes malloc keep freed memory. Every step allocates the same large tensors again, and fresh
// pages for them would be slow.
void keep_freed_memory() {
  ::mallopt(M_ARENA_MAX, 1);  // Only the main arena grows without mmap.
  ::mallopt(M_MMAP_MAX, 0);
  ::mallopt(M_TRIM_THRESHOLD, -1);
}

StartingModel starting_model(const ActorHost& host) {
  return {read_model_spec(host.folder.base()), host.config.model, host.inputs.model_folder,
          host.inputs.model_fingerprint,       host.config.seed,  host.inputs.starting_adapters};
}

// Merges LoRA adapters into the starting model, and writes the result to `file`. Returns the error
// text, or an empty string.
std::string merge(const TrialFolder& trial, const fs::path& adapters, const fs::path& file) try {
  const AdaptedModel adapted = AdaptedModel::read(trial);
  const ModelOptions options{
      .path = {}, .lora_rank = adapted.lora_config.rank, .lora_alpha = adapted.lora_config.alpha};
  StartingModel{read_model_spec(trial.base()), options, adapted.folder,
                adapted.fingerprint,           0,       adapters}
      .write_merged(file);
  return "";
} catch (const UserError& error) {
  return fmt::format("{}. If the starting model has moved, set \"folder\" in {}", error.what(),
                     trial.adapted_model().string());
} catch (const std::runtime_error& error) {
  return error.what();
}

EngineFacts engine_facts() {
  EngineFacts facts{TORCH_VERSION, gpu::backend().versions()};
  try {
    if (!facts.gpu.cuda.empty()) load_gpu_libraries();
  } catch (const UserError& error) {
    facts.cuda_error = error.what();
  }
  return facts;
}

int answer(const auto& value) {
  const std::vector<char> bytes = to_msgpack(value);
  return std::fwrite(bytes.data(), bytes.size(), 1, stdout) == 1 ? 0 : 1;
}

// Returns null for an actor on the CPU. `plan` holds the memory choices that were made for this
// host.
std::unique_ptr<EngineGpu> tested_gpu(const ActorHost& host, const ModelSpec& model,
                                      MemoryPlan plan) {
  if (!host.gpu) return nullptr;
  plan.placement = host.inputs.placement;
  return std::make_unique<EngineGpu>(
      *host.gpu, host.config, model,
      planned_bytes(host.config, model, host.inputs.longest_prompt, plan, host.name));
}

[[noreturn]] void run_generation(const ActorHost& host) {
  const Config& config = host.config;
  const Placement& placement = host.inputs.placement;
  const std::optional<int> gpu = host.gpu;
  const StartingModel start = starting_model(host);
  const ModelSpec& model = start.spec;
  const int cache = cache_tokens_here(config, model, host.inputs, gpu, memory_bytes());
  const SchedulerOptions scheduling =
      CacheSizes(config, model, host.inputs.longest_prompt).scheduling(cache);
  spdlog::info("the cache has {} tokens", cache);
  OnDevice<ModelRunner> runner(tested_gpu(host, model, {.cache_tokens = cache}),
                               "Lower generation.cache_tokens or generation.token_budget", [&] {
                                 return ModelRunner(start, scheduling,
                                                    compute_options(config.model.dtype, gpu),
                                                    host.route());
                               });
  Generation generation(scheduling,
                        {static_cast<int>(model.vocabulary), static_cast<int>(model.context)},
                        placement.transport);
  host.run(generation, kSupervisor, [&](auto& loop) {
    loop.compute_with(runner);
    if (cache > host.inputs.least_cache_tokens || cache == host.inputs.cache_tokens) return;
    loop.outbox().send(
        kSupervisor,
        Warning{"its share of memory holds one sequence at most, so it will be slow. Raise "
                "generation.gpus or generation.memory, or set generation.cache_tokens"});
  });
}

[[noreturn]] void run_learner(const ActorHost& host) {
  const Config& config = host.config;
  Trainer::Settings settings{
      .checkpoints = TrialFolder(host.inputs.host.trial_folder).checkpoints(),
      .optimizer = config.optimizer,
      .last_step = config.gate.last_step(),
      .rank = index_of(host.name),
      .ranks = config.learner.count,
      .gpu = host.gpu,
      .route = host.route(),
      .collective_timeout = 2 * config.deadlines.computation};
  std::unique_ptr<EngineGpu> gpu;
  if (config.task.kind() == TaskKind::kControl) {
    settings.control = {network_of(config, host.inputs), config.control, config.settled_objective(),
                        config.seed, host.inputs.model_folder};
  } else {
    const StartingModel start = starting_model(host);
    const bool recompute =
        recompute_here(config, start.spec, host.inputs, host.gpu, memory_bytes());
    if (recompute) spdlog::info("layers are computed again going backward");
    settings.text = {start,
                     {config.settled_objective(), config.sampling.temperature, recompute},
                     config.learner.micro_batch_tokens};
    gpu = tested_gpu(host, start.spec, {.recompute = recompute});
  }
  OnDevice<Trainer> trainer(std::move(gpu),
                            "Lower learner.micro_batch_tokens or set learner.recompute; beside a "
                            "server, lower generation.cache_tokens",
                            [&] { return Trainer(settings); });
  const auto attach = [&](auto& loop) { loop.compute_with(trainer); };
  if (settings.rank > 0) {
    LearnerRank learner_rank(config.learner.micro_batch_tokens);
    host.run(learner_rank, kSupervisor, attach);
  }
  Learner learner(Learner::Settings::of(config));
  host.run(learner, kSupervisor, attach);
}

}  // namespace
}  // namespace sluice

int main(int argc, char** argv) try {
  using namespace sluice;
  // Logs go to standard error, because standard output carries the answers.
  spdlog::set_default_logger(spdlog::stderr_logger_mt("engine"));
  std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments == std::vector<std::string>{"survey"}) return answer(gpu::backend().survey());
  if (arguments == std::vector<std::string>{"facts"}) return answer(engine_facts());
  if (arguments.size() == 4 && arguments[0] == "merge") {
    return answer(merge(TrialFolder(arguments[1]), arguments[2], arguments[3]));
  }
  if (arguments.size() == 3 && arguments[0] == Standby::kWord)
    arguments = Standby::await_arguments();
  if (arguments.size() != kActorArguments) {
    static_cast<void>(std::fputs("sluice-engine is started by `sluice run`.\n", stderr));
    return 2;
  }
  keep_freed_memory();
  const ActorHost host(arguments);
  configure_nccl(host);
  disabled_kernels() = host.config.model.disable_kernels;
  if (host.gpu) load_gpu_libraries();
  if (role_of(host.name) == Role::kLearner) run_learner(host);
  run_generation(host);
} catch (const std::exception& error) {
  sluice::exit_with(error);
}
