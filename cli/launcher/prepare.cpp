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
#include "actors/config/rollout_memory.h"
#include "actors/plan/host_share.h"
#include "actors/plan/node_sizes.h"
#include "cli/launcher/gpus.h"
#include "cli/launcher/host_facts.h"
#include "cli/launcher/models.h"
#include "cli/launcher/nodes.h"
#include "cli/launcher/plan_report.h"
#include "cli/launcher/sizing.h"
#include "cli/process/control_task.h"
#include "cli/process/sglang_actor.h"
#include "cli/trials/untrained.h"
#include "model/io/companion_files.h"
#include "model/io/model_folder.h"
#include "model/spec/families/families.h"
#include "model/spec/model_spec.h"
#include "runtime/base/errors.h"
#include "runtime/os/disk.h"
#include "runtime/os/machine.h"

namespace sluice {
namespace {

std::string describe_servers(const Config& config, const Inputs& inputs) {
  if (!config.has_servers()) return "";
  if (config.backend().is_remote)
    return fmt::format("SGLang  {}\n", fmt::join(config.sglang, ", "));
  return fmt::format("cache   {}{} tokens for each server\n",
                     config.cluster.is_open() ? "up to " : "", inputs.cache_tokens);
}

std::string describe_mix(const Inputs& inputs) {
  double total = 0;
  for (const SourceRows& source : inputs.mix) total += source.weight;
  std::string text;
  for (const auto& [name, first, rows, weight] : inputs.mix)
    text += fmt::format("data    {}: {} rows, which give {:.3g}% of the groups\n", name, rows,
                        100 * weight / total);
  return text;
}

std::string describe_steps(const Config& config) {
  const GateOptions& gate = config.gate;
  if (config.is_supervised())
    return fmt::format("{} steps of {} rows", gate.last_step().value, gate.groups_per_step);
  return fmt::format("{} steps of {} groups x {} samples, staleness up to {}",
                     gate.last_step().value, gate.groups_per_step, config.sampling.group_size,
                     gate.max_staleness);
}

std::string describe(const Config& config, const Workload& workload, const Inputs& inputs) {
  const auto usable = std::ranges::distance(usable_prompts(inputs));
  const auto skipped = std::ssize(inputs.prompt_tokens) - usable;
  const char* unit = config.is_supervised() ? "examples" : "prompts";
  return fmt::format(
      "model   {}\n"
      "task    {} ({} {} of up to {} tokens{})\n{}"
      "train   {}\n{}",
      describe_model(config, workload),
      config.task.data.empty() ? "built in" : describe(config.task.data), usable,
      config.task.has_agent() ? "rows, with the agent's prompts" : unit,
      config.task.has_agent() ? inputs.max_prompt_tokens : std::ranges::max(usable_prompts(inputs)),
      skipped > 0 ? fmt::format("; {} longer ones skipped", skipped) : "", describe_mix(inputs),
      describe_steps(config), describe_servers(config, inputs));
}

std::string describe_hosts(const Config& config, const Inputs& inputs) {
  std::string text;
  if (const auto groups = RolloutMemory(inputs).max_concurrent(config);
      groups != config.gate.max_concurrent) {
    text += fmt::format(
        "memory  rollout.max_concurrent is {}, since each sample's environment takes {} MB\n",
        groups.value_or(0), inputs.environment_bytes / 1'000'000);
  }
  for (const NodeType& type : node_types_of(config, inputs.placement))
    text += fmt::format("node    {}: {}\n", type.name, type.resources.amounts().text());
  return text;
}

// Resolves the config's `auto`s for the machine, or refuses the trial. Returns lines about the
// plan.
std::string plan_launch(Prepared& prepared, bool is_resume) {
  const Config& asked = prepared.stored;
  std::optional<PlanReport> report;
  if (!asked.cluster.is_open())
    report.emplace(asked, prepared.workload, prepared.machine, is_resume);
  if (report && !report->plan().fits()) throw UserError("{}", report->refusal());
  const MemoryPlan plan =
      report ? report->plan() : plan_for_any_hosts(asked, prepared.workload, prepared.machine.gpus);
  if (asked.backend().is_remote) prepared.unchecked = "the SGLang servers manage their own memory";
  if (!report) {
    prepared.unchecked =
        "its hosts are not known yet. `sluice plan` checks the GPUs and the memory that you name";
  }

  Inputs& inputs = prepared.inputs;
  prepared.config = plan.config;
  inputs.placement = plan.placement;
  inputs.has_room_for_checkpoint = plan.has_room_for_checkpoint;
  if (plan.config.engines() > 0) take_cache(plan.config, plan.cache_tokens, inputs);
  inputs.placement.node_sizes = size_nodes(plan.config, prepared.workload, inputs);
  return report ? report->summary() : "";
}

}  // namespace

Prepared prepare(Config config, const Preparation& what, StopRequests& stop) {
  const Machine machine{survey_gpus(config, stop), static_cast<double>(memory_bytes())};
  // Placement is checked before any download, which may take long.
  const Placement placement = place(config, machine.gpus);
  const HostFacts head = facts_of_head(config.cluster, machine.gpus);
  check_launcher(config.cluster);
  check_sglang_servers(config, stop);
  if (config.task.kind() == TaskKind::kControl) {
    Inputs inputs = control_inputs(config, stop);
    inputs.evaluates_only = what.evaluates_only;
    inputs.placement = placement;
    inputs.host = head;
    const std::string description =
        describe_control(config, inputs) + describe_placement(config, placement, machine.gpus);
    return {
        config, config, inputs, description, {}, machine, network_of(config, inputs).layout.size};
  }

  const StoredTrial& trial = what.trial;
  Models models(config, what, stop);
  Inputs inputs = models.read_task();
  const ModelSpec model =
      read_model_spec(trial.base.empty() ? fs::path(inputs.model_folder) : trial.base);
  if (inputs.largest_token >= model.vocabulary) {
    throw UserError("model.path: the prompts have token {}, but the model's vocab_size is {}",
                    inputs.largest_token, model.vocabulary);
  }
  inputs.end_tokens.insert(inputs.end_tokens.end(), model.end_tokens.begin(),
                           model.end_tokens.end());
  inputs.host = head;
  settle_precision(config, placement);
  check_lora_targets(config.model, model);
  const std::shared_ptr<const Workload> teacher = teacher_in(inputs.teacher_folder);
  // A student learns to end its answers as the teacher does.
  if (teacher) {
    std::ranges::copy_if(teacher->model.end_tokens, std::back_inserter(inputs.end_tokens),
                         [&](Token token) { return token < model.vocabulary; });
  }
  limit_prompts(config, model, teacher.get(), inputs);
  check_routing_replay(config, model, inputs);
  epochs_to_steps(config.gate, inputs);
  RolloutMemory(inputs).check(config);

  Workload workload(model, inputs);
  workload.teacher = teacher;
  Prepared prepared{config,
                    config,
                    std::move(inputs),
                    "",
                    workload,
                    machine,
                    static_cast<std::int64_t>(workload.parameters(config.model.lora_config()))};
  const std::string memory = plan_launch(prepared, !trial.base.empty() && !what.evaluates_only);
  // The weights are fetched and read only now that they are known to fit.
  models.read_weights(prepared.inputs);
  prepared.adapted_name = models.adapted_name();
  models.name_sources(prepared.stored);
  prepared.description =
      models.describe() + describe(prepared.config, workload, prepared.inputs) + memory +
      describe_hosts(prepared.config, prepared.inputs) +
      describe_placement(prepared.config, prepared.inputs.placement, machine.gpus);
  return prepared;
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
      declare_type(base, index_model(model, Layout(prepared.workload.model)).begin()->second.type);
    store_untrained(trial, index_untrained(model, prepared.workload.model.names));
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
  const bool uses_gpus = !inputs.placement.gpus.empty();
  if (uses_gpus) changed.scheduler.cache_tokens = inputs.cache_tokens;
  const MemoryPlan plan = budget_memory(changed, prepared.workload, prepared.machine);
  if (plan.fits() && plan.placement.nccl_shares_a_gpu == inputs.placement.nccl_shares_a_gpu) return;
  if (plan.host.spare() < 0) {
    throw UserError("these actors would take {:.1f} GB of memory, and this machine has {:.1f}",
                    plan.host.needed() / 1e9, plan.host.available / 1e9);
  }
  throw UserError(
      "the GPUs were shared out at launch, and have no room for more. Stop the trial, and resume "
      "it with the new counts");
}

}  // namespace sluice
