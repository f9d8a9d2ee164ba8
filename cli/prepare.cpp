#include "cli/prepare.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>

#include "actors/memory_plan.h"
#include "cli/control_task.h"
#include "cli/gpus.h"
#include "cli/host_facts.h"
#include "cli/nodes.h"
#include "cli/python_worker.h"
#include "model/architecture.h"
#include "model/model_folder.h"
#include "model/precision.h"
#include "rollout/reverse_task.h"
#include "runtime/disk.h"
#include "runtime/errors.h"
#include "runtime/machine.h"
#include "runtime/serialize.h"

namespace sluice {
namespace {

struct WorkerAnswer {
  Inputs inputs;
  std::string error;
  WIRE_FIELDS(inputs, error);
};

Inputs ask_python(const Config& config, const Preparation& what, StopRequests& stop) {
  const Json request{{"model_types", kModelTypes},
                     {"try_reward", what.try_reward},
                     {"base", what.base.value_or("")},
                     {"starting_model", what.starting_model}};
  auto answer = from_msgpack<WorkerAnswer>(
      stop.answer_of(python_worker("prepare", config, request), "the Python worker"));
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

// Returns its fingerprint.
std::string check_starting_model(const Config& config, const fs::path& folder) {
  const Layout layout(read_architecture(folder));
  const bool random = config.model.init == Init::kRandom;
  return model_fingerprint(folder, random ? TensorIndex() : index_model(folder, layout));
}

void check_lengths(const Config& config, const std::string& source, const std::vector<int>& lengths,
                   int limit) {
  constexpr std::size_t kRowsNamed = 5;
  std::vector<std::string> named;
  std::size_t count = 0;
  for (std::size_t row = 0; row < lengths.size(); ++row) {
    if (lengths[row] <= limit || ++count > kRowsNamed) continue;
    named.push_back(fmt::format("row {} has {}", row, lengths[row]));
  }
  const bool all = count == lengths.size();
  if (count == 0 || (config.task.long_prompts == LongPrompts::kSkip && !all)) return;
  throw UserError("{}: {} of {} prompts are over {} tokens ({}): {}{}. Rows count from 0. {}",
                  source.empty() ? "task.builtin" : source, count, lengths.size(), limit,
                  limit == config.task.max_prompt_tokens
                      ? "task.max_prompt_tokens"
                      : "the model's context less sampling.max_new_tokens",
                  fmt::join(named, ", "), count > kRowsNamed ? ", ..." : "",
                  all ? "None is left" : "Set task.long_prompts=skip to leave them out");
}

void limit_prompts(const Config& config, const Architecture& model, Inputs& inputs) {
  const int room = static_cast<int>(model.context) - config.sampling.max_new_tokens;
  if (room < 1) {
    throw UserError(
        "sampling.max_new_tokens leaves no room for a prompt in the model's context of {}",
        model.context);
  }
  inputs.max_prompt_tokens = std::min(room, config.task.max_prompt_tokens.value_or(room));
  check_lengths(config, config.task.data, inputs.prompt_tokens, inputs.max_prompt_tokens);
  check_lengths(config, config.task.eval_data, inputs.eval_prompt_tokens, inputs.max_prompt_tokens);
}

int longest_held_out_prompt(const Inputs& inputs) {
  int longest = 0;
  for (const int tokens : inputs.eval_prompt_tokens) {
    if (tokens <= inputs.max_prompt_tokens) longest = std::max(longest, tokens);
  }
  return longest;
}

auto usable_prompts(const Inputs& inputs) {
  return inputs.prompt_tokens |
         std::views::filter([&](int tokens) { return tokens <= inputs.max_prompt_tokens; });
}

void settle_steps(GateOptions& gate, const Inputs& inputs) {
  if (!gate.epochs) return;
  const std::int64_t groups = std::ranges::distance(usable_prompts(inputs)) * *gate.epochs;
  const auto steps = divide_rounding_up<std::int64_t>(groups, gate.groups_per_step);
  if (steps > kMaxSteps) throw UserError("train.epochs makes over {} steps", kMaxSteps);
  gate.steps = static_cast<int>(steps);
  gate.epochs.reset();
}

void settle_precision(Config& config, const Placement& placement) {
  if (config.model.dtype != Precision::kAuto) return;
  config.model.dtype = placement.all_on_gpus ? Precision::kBfloat16 : fastest_precision_on_cpu();
}

void size_cache(const Config& config, Inputs& inputs, std::int64_t affordable) {
  const SchedulerOptions& scheduler = config.scheduler;
  const auto in_blocks = [&](std::int64_t tokens) {
    return divide_rounding_up<std::int64_t>(tokens, scheduler.block_size) * scheduler.block_size;
  };
  const std::int64_t prompt = in_blocks(
      std::max(std::ranges::max(usable_prompts(inputs)), longest_held_out_prompt(inputs)));
  const std::int64_t sample = in_blocks(config.sampling.max_new_tokens);
  // What an environment adds to a prompt is not known before its reset.
  const std::int64_t most =
      config.task.environment.empty() ? prompt : in_blocks(inputs.max_prompt_tokens);
  const std::int64_t useful =
      config.gate.most_in_flight() * (most + (config.sampling.group_size * sample));
  const int tokens = scheduler.cache_tokens.value_or(
      static_cast<int>(std::min({useful, affordable, std::int64_t{kMaxCacheTokens}})));
  inputs.cache_tokens = tokens;
  inputs.least_cache_tokens = static_cast<int>(prompt + sample);
  if (tokens >= prompt + sample) return;
  throw UserError(
      "generation.cache_tokens is {}, but the longest prompt and one completion need {}. Raise it, "
      "or lower sampling.max_new_tokens",
      tokens, prompt + sample);
}

std::string describe_adapters(const Config& config, const Architecture& model) {
  if (!config.model.lora_rank) return "";
  const Layout layout(model, config.model.adaptation());
  return fmt::format("; adapters of rank {} have {:.3g}M", *config.model.lora_rank,
                     static_cast<double>(layout.size) / 1e6);
}

std::string describe(const Config& config, const Architecture& model, const Inputs& inputs) {
  const auto usable = std::ranges::distance(usable_prompts(inputs));
  const auto skipped = std::ssize(inputs.prompt_tokens) - usable;
  return fmt::format(
      "model   {} ({:.1f}M parameters, {}{})\n"
      "task    {} ({} prompts of up to {} tokens{})\n"
      "train   {} steps of {} groups x {} samples, staleness up to {}\n"
      "cache   {}{} tokens for each server\n",
      config.model.path, static_cast<double>(Layout(model).size) / 1e6,
      config.model.dtype == Precision::kBfloat16 ? "bfloat16" : "float32",
      describe_adapters(config, model), config.task.data.empty() ? "built in" : config.task.data,
      usable, std::ranges::max(usable_prompts(inputs)),
      skipped > 0 ? fmt::format("; {} longer ones skipped", skipped) : "",
      config.gate.last_step().value, config.gate.groups_per_step, config.sampling.group_size,
      config.gate.max_staleness, config.cluster.is_open() ? "up to " : "", inputs.cache_tokens);
}

}  // namespace

Prepared prepare(Config config, const Preparation& what, StopRequests& stop) {
  const gpu::Survey gpus = survey_gpus(config, stop);
  const Placement placement = place(config, gpus);  // Before a download that may take long.
  const HostFacts head = facts_of_head(config.cluster, gpus);
  check_launcher(config.cluster);
  if (config.task.is_control()) {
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
  const bool builtin = config.task.builtin != BuiltinTask::kNone;
  Inputs inputs = builtin ? builtin_inputs(config, what) : ask_python(config, what, stop);
  const Architecture model = read_architecture(what.base.value_or(inputs.model_folder));
  if (what.starting_model)
    inputs.model_fingerprint = check_starting_model(config, inputs.model_folder);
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
  settle_steps(config.gate, inputs);
  size_cache(config, inputs,
             config.cluster.is_open()
                 ? kMaxCacheTokens
                 : affordable_cache_tokens(config, model, placement, gpus, memory_bytes()));
  std::string description =
      describe(config, model, inputs) + describe_placement(config, placement, gpus);
  const std::int64_t trained = Layout(model, config.model.adaptation()).size;
  return {std::move(config), std::move(inputs), std::move(description), model, gpus, trained};
}

void write_base(const Prepared& prepared, const fs::path& base) {
  fs::remove_all(base);
  if (!prepared.config.task.is_control())
    return copy_all_but_weights(prepared.inputs.model_folder, base);
  fs::create_directories(base);
  real_disk().replace(base / "config.json",
                      network_of(prepared.config, prepared.inputs).description());
}

void check_room(const Prepared& prepared, Config changed) {
  const Inputs& inputs = prepared.inputs;
  if (changed.cluster.is_open() || changed.servers() == 0) return;
  changed.transport = inputs.placement.transport;
  const Placement placement = place(changed, prepared.gpus);
  const std::int64_t affordable =
      affordable_cache_tokens(changed, prepared.model, placement, prepared.gpus, memory_bytes());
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
