// Implements the checks and the planning that precede a launch, and the summary that the console
// shows.

#include "cli/launcher/prepare.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ctime>
#include <nlohmann/json.hpp>
#include <ranges>

#include "actors/config/demands.h"
#include "actors/config/memory_plan.h"
#include "actors/config/node_sizes.h"
#include "actors/config/rollout_memory.h"
#include "actors/protocol/names.h"
#include "cli/launcher/gpus.h"
#include "cli/launcher/host_facts.h"
#include "cli/launcher/nodes.h"
#include "cli/launcher/sizing.h"
#include "cli/process/console.h"
#include "cli/process/control_task.h"
#include "cli/process/installation.h"
#include "cli/process/sglang_actor.h"
#include "cli/trials/untrained.h"
#include "model/io/companion_files.h"
#include "model/io/model_folder.h"
#include "model/io/stored_model.h"
#include "model/spec/families/families.h"
#include "model/spec/model_spec.h"
#include "model/spec/precision.h"
#include "rollout/reverse_task.h"
#include "runtime/base/errors.h"
#include "runtime/os/disk.h"
#include "runtime/os/machine.h"
#include "runtime/wire/serialize.h"

namespace sluice {
namespace {

struct WorkerAnswer {
  Inputs inputs;
  std::string error;
  std::vector<std::string> warnings;
  WIRE_FIELDS(inputs, error, warnings);
};

Inputs ask_python(const Config& config, const Preparation& what, const std::string& started,
                  StopRequests& stop) {
  const Json request{{"model_types", model_types()},
                     {"try_reward", what.try_reward},
                     {"base", what.trial.base},
                     {"data_fingerprint", what.trial.data_fingerprint},
                     {"started", started},
                     {"stored_settings", what.trial.settings},
                     {"evaluates_only", what.evaluates_only},
                     {"starting_model", what.starting_model}};
  auto answer = from_msgpack<WorkerAnswer>(
      stop.output_of(python_worker("prepare", config, request), "the Python worker"));
  for (const std::string& warning : answer.warnings) print_error("warning: " + warning);
  if (!answer.error.empty()) throw UserError("{}", answer.error);
  return std::move(answer.inputs);
}

Inputs builtin_inputs(const Config& config, const Preparation& what) {
  if (what.starting_model && !fs::is_directory(config.model.path)) {
    throw UserError("model.path: {} is not a folder, which task.builtin needs", config.model.path);
  }
  const std::vector lengths(reverse_task::kRows, reverse_task::kPromptTokens);
  return {.model_folder = what.starting_model ? config.model.path : "",
          .end_tokens = {},
          .prompt_tokens = lengths,
          .largest_token = reverse_task::kVocabulary - 1,
          .eval_prompt_tokens = lengths};
}

// Checks the starting model's files, and returns the model's fingerprint.
std::string check_starting_model(const Config& config, const fs::path& folder,
                                 const StoredTrial& trial) {
  const Layout layout(read_model_spec(folder));
  if (config.model.init == Init::kRandom) {
    if (layout.names.body == TensorNames().body) return fingerprint_without_weights(folder);
    throw UserError(
        "model.init: Sluice makes no random vision tower, which the exported model would need. "
        "Make a config.json of the text_config in {}",
        (folder / "config.json").string());
  }
  const StoredModel model = read_stored_model(folder, layout, trial.model_fingerprint);
  if (model.has_adapter() && config.model.lora_rank) {
    throw UserError(
        "model.lora_rank: {} has an adapter beside its weights, and a new one would be of no use "
        "without it. Merge it with PEFT's merge_and_unload, or move it away",
        folder.string());
  }
  return model.fingerprint;
}

std::string local_time() {
  const std::time_t now = std::time(nullptr);
  return fmt::format("{:%FT%T}", *std::localtime(&now));
}

void settle_precision(Config& config, const Placement& placement) {
  if (config.model.dtype != Precision::kAuto) return;
  config.model.dtype = placement.all_on_gpus ? Precision::kBfloat16 : fastest_precision_on_cpu();
}

std::string describe_adapters(const Config& config, const ModelSpec& model) {
  if (!config.model.lora_rank) return "";
  const Layout layout(model, config.model.lora_config());
  return fmt::format("; adapters of rank {} have {:.3g}M", *config.model.lora_rank,
                     static_cast<double>(layout.size) / 1e6);
}

std::string describe_servers(const Config& config, const Inputs& inputs) {
  if (config.backend().is_remote) return fmt::format("SGLang  {}", fmt::join(config.sglang, ", "));
  return fmt::format("cache   {}{} tokens for each server",
                     config.cluster.is_open() ? "up to " : "", inputs.cache_tokens);
}

std::string describe(const Config& config, const ModelSpec& model, const Inputs& inputs) {
  const auto usable = std::ranges::distance(usable_prompts(inputs));
  const auto skipped = std::ssize(inputs.prompt_tokens) - usable;
  return fmt::format(
      "model   {} ({:.1f}M parameters, {}{})\n"
      "task    {} ({} prompts of up to {} tokens{})\n"
      "train   {} steps of {} groups x {} samples, staleness up to {}\n{}\n",
      config.model.path, static_cast<double>(Layout(model).size) / 1e6,
      config.model.dtype == Precision::kBfloat16 ? "bfloat16" : "float32",
      describe_adapters(config, model), config.task.data.empty() ? "built in" : config.task.data,
      usable, std::ranges::max(usable_prompts(inputs)),
      skipped > 0 ? fmt::format("; {} longer ones skipped", skipped) : "",
      config.gate.last_step().value, config.gate.groups_per_step, config.sampling.group_size,
      config.gate.max_staleness, describe_servers(config, inputs));
}

std::string describe_memory(const Config& config, const ModelSpec& model, const Inputs& inputs,
                            const gpu::Survey& gpus) {
  std::string text;
  if (inputs.recompute && !config.learner.recompute) {
    text = fmt::format("memory  learner.recompute is on, to make room for {} tokens in a pass\n",
                       std::max(config.learner.micro_batch_tokens,
                                inputs.longest_prompt + config.sampling.max_new_tokens));
  }
  if (place(config, gpus).transport != inputs.placement.transport)
    text += "memory  weights go through the host, since their buffers would crowd the GPU\n";
  if (const auto groups = RolloutMemory(inputs).max_concurrent(config);
      groups != config.gate.max_concurrent) {
    text += fmt::format(
        "memory  rollout.max_concurrent is {}, since each sample's environment takes {} MB\n",
        groups.value_or(0), inputs.environment_bytes / 1'000'000);
  }
  for (const NodeType& type : node_types_of(config, inputs.placement))
    text += fmt::format("node    {}: {}\n", type.name, type.resources.amounts().text());
  const MemoryPlan plan{inputs.placement, inputs.recompute, inputs.cache_tokens};
  for (int gpu = 0; gpu < std::ssize(gpus.cards); ++gpu) {
    double bytes = 0;
    for (const std::string& actor : plan.placement.tenants_of(gpu)) {
      if (role_of(actor) == Role::kRollout) continue;
      bytes += kGpuReserve + planned_bytes(config, model, inputs.longest_prompt, plan, actor);
    }
    if (bytes == 0) continue;
    text += fmt::format("memory  up to {:.1f} GB of GPU {}, which has {:.1f} free\n", bytes / 1e9,
                        gpu, gpus.cards[gpu].free_bytes / 1e9);
  }
  return text;
}

}  // namespace

Prepared prepare(Config config, const Preparation& what, StopRequests& stop) {
  const gpu::Survey gpus = survey_gpus(config, stop);
  // Placement is checked before any download, which may take long.
  const Placement placement = place(config, gpus);
  const HostFacts head = facts_of_head(config.cluster, gpus);
  check_launcher(config.cluster);
  check_sglang_servers(config, stop);
  if (config.task.kind() == TaskKind::kControl) {
    Inputs inputs = control_inputs(config, stop);
    inputs.placement = placement;
    inputs.host = head;
    return {config,
            inputs,
            describe_control(config, inputs) + describe_placement(config, placement, gpus),
            {},
            gpus,
            network_of(config, inputs).layout.size};
  }
  const StoredTrial& trial = what.trial;
  const std::string started = trial.started.empty() ? local_time() : trial.started;
  Inputs inputs = config.task.traits().has_python_worker ? ask_python(config, what, started, stop)
                                                         : builtin_inputs(config, what);
  inputs.started = started;
  const ModelSpec model =
      read_model_spec(trial.base.empty() ? fs::path(inputs.model_folder) : trial.base);
  if (what.starting_model)
    inputs.model_fingerprint = check_starting_model(config, inputs.model_folder, trial);
  if (inputs.largest_token >= model.vocabulary) {
    throw UserError("model.path: the prompts have token {}, but the model's vocab_size is {}",
                    inputs.largest_token, model.vocabulary);
  }
  inputs.end_tokens.insert(inputs.end_tokens.end(), model.end_tokens.begin(),
                           model.end_tokens.end());
  inputs.placement = placement;
  inputs.host = head;
  settle_precision(config, placement);
  limit_prompts(config, model, inputs);
  check_routing_replay(config, model, inputs);
  epochs_to_steps(config.gate, inputs);
  RolloutMemory(inputs).check(config);
  std::int64_t affordable = most_cache_on_a_node(config, model, placement);
  if (!config.cluster.is_open()) {
    const MemoryPlan plan = plan_memory(config, model, inputs.longest_prompt, gpus, memory_bytes());
    inputs.placement = plan.placement;
    inputs.recompute = plan.recompute;
    affordable = plan.cache_tokens;
  }
  if (!config.backend().is_remote) size_cache(config, inputs, affordable);
  inputs.placement.node_sizes = size_nodes(config, model, inputs);
  std::string description = describe(config, model, inputs) +
                            describe_memory(config, model, inputs, gpus) +
                            describe_placement(config, inputs.placement, gpus);
  const std::int64_t trained = Layout(model, config.model.lora_config()).size;
  return {std::move(config), std::move(inputs), std::move(description), model, gpus, trained};
}

void write_base(const Prepared& prepared, const TrialFolder& trial) {
  const fs::path base = trial.base();
  fs::remove_all(base);
  fs::remove(trial.untrained());
  if (prepared.config.task.traits().trains_language_model) {
    const fs::path model = prepared.inputs.model_folder;
    copy_all_but_weights(model, base);
    forget_remote_code(base);
    if (prepared.config.model.init == Init::kRandom) return;
    if (!declares_type(base))
      declare_type(base, index_model(model, Layout(prepared.model)).begin()->second.type);
    store_untrained(trial, index_untrained(model, prepared.model.names));
    return;
  }
  fs::create_directories(base);
  real_disk().replace(base / "config.json",
                      network_of(prepared.config, prepared.inputs).description());
}

void check_room(const Prepared& prepared, Config changed) {
  const Inputs& inputs = prepared.inputs;
  RolloutMemory(inputs).check(changed);
  if (changed.cluster.is_open() || changed.engines() == 0) return;
  changed.transport = inputs.placement.transport;
  changed.learner.recompute = inputs.recompute;
  const auto [placement, recompute, affordable] =
      plan_memory(changed, prepared.model, inputs.longest_prompt, prepared.gpus, memory_bytes());
  if (placement.gpus.empty() ||
      (affordable >= inputs.cache_tokens &&
       placement.nccl_shares_a_gpu == inputs.placement.nccl_shares_a_gpu)) {
    return;
  }
  throw UserError(
      "the GPUs were shared out at launch, and have no room for more. Stop the trial, and resume "
      "it with the new counts");
}

}  // namespace sluice
