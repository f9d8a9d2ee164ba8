// The entry point of `sluice-engine`, which runs the actors that load LibTorch and CUDA: learners
// and generation servers. Sluice starts this program; users never do.

#include <malloc.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <torch/headeronly/version.h>

#include <cstdio>
#include <cstdlib>
#include <new>

#include "actors/generation/generation.h"
#include "actors/learner/learner.h"
#include "actors/learner/learner_rank.h"
#include "actors/plan/host_share.h"
#include "actors/plan/learner_memory.h"
#include "actors/plan/server_memory.h"
#include "cli/engine/nccl_settings.h"
#include "cli/engine/on_device.h"
#include "cli/process/actor_host.h"
#include "cli/process/adapted_model.h"
#include "cli/process/control_task.h"
#include "cli/process/engine_facts.h"
#include "cli/process/standby.h"
#include "generation/engine/generation_engine.h"
#include "gpu/gpu.h"
#include "learner/trainer/trainer.h"
#include "model/ops/determinism.h"
#include "model/spec/families/families.h"
#include "model/spec/tensor_parallel.h"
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
  ModelOptions options;
  options.set_lora_config(adapted.lora_config);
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

// Self-tests the actor's GPUs, of which an actor on the CPU has none.
std::list<EngineGpu> tested_gpus(const ActorHost& host, int count, const ModelSpec& model,
                                 double planned_bytes) {
  std::list<EngineGpu> gpus;
  for (int index = 0; host.gpu && index < count; ++index)
    gpus.emplace_back(*host.gpu + index, host.config, model, planned_bytes);
  return gpus;
}

Config settled_config(const ActorHost& host, const Workload& workload) {
  return settle_on_this_host(host.config, workload, host.inputs, role_of(host.name), host.gpu,
                             memory_bytes());
}

[[noreturn]] void run_generation(const ActorHost& host) {
  const StartingModel start = starting_model(host);
  const ModelSpec& model = start.spec;
  const Workload workload(model, host.inputs);
  const Config config = settled_config(host, workload);
  const ServerMemory memory(config, workload, host.gpu.has_value());
  const int cache = config.scheduler.cache_tokens.value_or(0);
  const SchedulerOptions scheduling = memory.cache().scheduling(cache);
  spdlog::info("the cache has {} tokens", cache);
  const int ranks = config.serving.ranks();
  OnDevice<GenerationEngine> runner(
      tested_gpus(host, ranks, split_model(model, ranks), memory.peak(cache)),
      "Lower generation.cache_tokens or generation.token_budget", [&] {
        return GenerationEngine({start, scheduling, compute_options(config.model.dtype, host.gpu),
                                 config.serving, host.route(), 2 * config.deadlines.computation});
      });
  Generation generation(
      scheduling, limits_of(host, model),
      {host.route().transport, config.serving.updates_in_place(), host.origin.sender.start},
      // Only the first tensor-parallel rank has a step's tokens before the host does.
      {.interrupt = config.serving.interrupt,
       .on_gpu = host.gpu.has_value(),
       .plans_ahead = host.gpu && ranks == 1});
  host.run(generation, kSupervisor, [&](auto& loop) {
    loop.compute_with(runner);
    if (cache > host.inputs.least_cache_tokens || cache == host.inputs.cache_tokens) return;
    loop.outbox().send(
        kSupervisor,
        Warning{"its share of memory holds one sequence at most, so it will be slow. Raise "
                "generation.gpus or generation.memory, or set generation.cache_tokens"});
  });
}

ActivationMode activation_mode(const LearnerOptions& learner) {
  if (learner.offload_inputs.value_or(false)) return ActivationMode::kInputsOnHost;
  return learner.recomputes() ? ActivationMode::kInputs : ActivationMode::kActivations;
}

[[noreturn]] void run_learner(const ActorHost& host) {
  Config config = host.config;
  Trainer::Settings settings{
      .checkpoints = TrialFolder(host.inputs.host.trial_folder).checkpoints(),
      .optimizer = config.optimizer,
      .last_step = config.gate.last_step(),
      .sharding = {index_of(host.name), config.learner.ranks(), config.learner.is_sharded()},
      .gpu = host.gpu,
      .route = host.route(),
      .collective_timeout = 2 * config.deadlines.computation,
      .takes_turns = config.serving.takes_turns(),
      .trains = !host.inputs.evaluates_only,
      .publishes = !config.is_supervised() || config.has_servers()};
  std::list<EngineGpu> gpus;
  bool waits_for_checkpoint = false;
  if (config.task.kind() == TaskKind::kControl) {
    settings.control = {network_of(config, host.inputs), config.control, config.settled_objective(),
                        config.seed, host.inputs.model_folder};
  } else {
    const StartingModel start = starting_model(host);
    Workload workload(start.spec, host.inputs);
    workload.teacher = teacher_in(host.inputs.teacher_folder);
    config = settled_config(host, workload);
    const LearnerOptions& learner = config.learner;
    if (learner.recomputes()) spdlog::info("layers are computed again going backward");
    settings.offloads = learner.offload.value_or(false);
    settings.text = {
        start,
        {config.settled_objective(), config.is_supervised() ? 1 : config.sampling.temperature,
         activation_mode(learner)},
        learner.token_budget(),
        config.learns_from_whole_batches()};
    if (workload.teacher) {
      settings.text.teacher = {
          workload.teacher->model, {}, host.inputs.teacher_folder, host.inputs.teacher_fingerprint};
      settings.text.offloads_teacher = settings.offloads;
    }
    const LearnerMemory memory(config, workload, host.gpu.has_value());
    waits_for_checkpoint = memory.checkpoint_copy() == 0 || !host.inputs.has_room_for_checkpoint;
    gpus = tested_gpus(host, 1, start.spec, memory.state() + memory.step());
  }
  OnDevice<Trainer> trainer(std::move(gpus),
                            "Lower learner.micro_batch_tokens, or set learner.recompute or "
                            "learner.offload; beside a server, lower generation.cache_tokens",
                            [&] { return Trainer(settings); });
  const auto attach = [&](auto& loop) { loop.compute_with(trainer); };
  if (settings.sharding.rank > 0) {
    LearnerRank learner_rank(config.learner.token_budget(), config.keeps_order());
    host.run(learner_rank, kSupervisor, attach);
  }
  Learner learner(Learner::Settings::of(config, waits_for_checkpoint));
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
  const bool is_learner = role_of(host.name) == Role::kLearner;
  if (host.config.gate.reproducible) {
    if (host.gpu) disabled_kernels().insert(kUnrepeatableOnGpus.begin(), kUnrepeatableOnGpus.end());
    make_deterministic(is_learner ? Determinism::kRepeatable : Determinism::kBatchInvariant);
  }
  if (is_learner) run_learner(host);
  run_generation(host);
} catch (const std::exception& error) {
  sluice::exit_with(error);
}
