// Implements `sluice plan`, which runs the launcher's planner for a machine that the user
// describes.

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <regex>

#include "cli/commands/commands.h"
#include "cli/launcher/gpus.h"
#include "cli/launcher/models.h"
#include "cli/launcher/plan_report.h"
#include "cli/launcher/sizing.h"
#include "cli/launcher/task_inputs.h"
#include "cli/process/console.h"
#include "model/spec/families/families.h"
#include "runtime/base/errors.h"
#include "runtime/os/machine.h"
#include "runtime/os/process.h"

namespace sluice {
namespace {

double size_in(const char* flag, const std::string& text) try {
  return read_size({Json(text), {}});
} catch (const UserError& error) {
  throw UserError("{}: {}", flag, error.what());
}

gpu::Survey gpus_in(const std::string& text) {
  constexpr int kMostGpus = 64;
  static const std::regex form(R"((\d{1,3}) ?[xX] ?(.+))");
  if (text == "0") return {{}, "--gpus is 0"};
  const std::string start = text.substr(0, 60);
  std::smatch parts;
  if (!std::regex_match(start, parts, form) || std::stoi(parts[1]) < 1 ||
      std::stoi(parts[1]) > kMostGpus) {
    throw UserError(
        "--gpus: expected 1 to {} GPUs with the memory of each, such as 8x80GB, or 0, not '{}'",
        kMostGpus, start);
  }
  const gpu::DeviceProperties card{parts[2], gpu::kMinCapability,
                                   static_cast<std::int64_t>(size_in("--gpus", parts[2]))};
  return {std::vector(std::stoi(parts[1]), card)};
}

// With an agent or task.max_prompt_tokens, neither the data nor the tokenizer is read.
Inputs prompts_of(const Config& config, const fs::path& model_folder, const ModelSpec& model,
                  StopRequests& stop) {
  const bool needs_tokenizer = config.task.traits().has_python_worker;
  if (config.task.has_agent()) return {.model_folder = {}, .end_tokens = {}, .prompt_tokens = {0}};
  if (needs_tokenizer && config.task.max_prompt_tokens) {
    const auto room = static_cast<int>(model.context) - config.longest_sample();
    return {.model_folder = {},
            .end_tokens = {},
            .prompt_tokens = {std::min(room, *config.task.max_prompt_tokens)}};
  }
  const auto exists = [&](const char* name) { return fs::exists(model_folder / name); };
  if (needs_tokenizer && !exists("tokenizer.json") && !exists("tokenizer.model") &&
      !exists("vocab.json")) {
    throw UserError(
        "{} has no tokenizer to measure the prompts with. Give their greatest length as "
        "task.max_prompt_tokens",
        config.model.path);
  }
  Config with_folder = config;
  with_folder.model.path = model_folder;
  return read_task(with_folder, {}, stop);
}

}  // namespace

ExitStatus plan_command(const fs::path& config_file, const Overrides& overrides,
                        const PlanFlags& flags) {
  Config config = load_config(config_file, overrides);
  if (!config.task.traits().trains_language_model)
    throw UserError(
        "a control task's networks are small and train on CPUs, so there is nothing to plan");
  config.cluster = ClusterOptions();  // The plan is for one machine.
  StopRequests stop;
  const OrphanReaper reaper;
  const Machine machine{flags.gpus.empty() ? survey_gpus(config, stop) : gpus_in(flags.gpus),
                        flags.memory.empty() ? static_cast<double>(memory_bytes())
                                             : size_in("--memory", flags.memory)};
  const Placement placement = place(config, machine.gpus);

  const fs::path folder = config_folder_of(config, config.model.path, stop);
  const std::string& teacher_path = config.objective.teacher_path;
  const auto teacher =
      teacher_in(teacher_path.empty() ? fs::path() : config_folder_of(config, teacher_path, stop));
  const ModelSpec model = read_model_spec(folder);
  Inputs inputs = prompts_of(config, folder, model, stop);
  settle_precision(config, placement);
  check_lora_targets(config.model, model);
  limit_prompts(config, model, teacher.get(), inputs);
  check_routing_replay(config, model, inputs);
  Workload workload(model, inputs);
  workload.teacher = teacher;
  const PlanReport report(config, workload, machine);
  if (config.engines() > 0) take_cache(config, report.plan().cache_tokens, inputs);

  const std::string lengths =
      config.is_supervised()
          ? fmt::format("examples up to {} tokens", inputs.longest_prompt)
          : fmt::format("prompts up to {} tokens, each with {} samples of up to {}",
                        inputs.longest_prompt, config.sampling.group_size,
                        config.sampling.max_new_tokens);
  print(flags.json ? report.json().dump(2)
                   : fmt::format("model   {}\n{}\n{}", describe_model(config, workload), lengths,
                                 report.details()));
  return report.plan().fits() ? ExitStatus::kFinished : ExitStatus::kFailed;
}

}  // namespace sluice
