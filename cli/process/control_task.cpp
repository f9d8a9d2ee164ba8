// Builds a control task's environments, which are the built-in CartPole or run in a child process,
// and checks their sizes.

#include "cli/process/control_task.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/process/installation.h"
#include "rollout/control/cartpole.h"
#include "rollout/control/child_environments.h"
#include "runtime/os/json_file.h"

namespace sluice {
namespace {

std::vector<std::string> environments_program(const TaskOptions& task) {
  if (!task.program.empty()) {
    if (fs::is_regular_file(task.program) && find_program(task.program)) return {task.program};
    throw UserError("task.program: {} is not a program that this host can run. Has it been built?",
                    task.program);
  }
  const std::optional<fs::path> python =
      find_program(task.python.empty() ? worker_python() : task.python);
  if (!python) throw UserError("task.python: cannot run {}", task.python);
  return {*python, python_script("run_environments.py")};
}

Command environments_command(const Config& config, const Inputs& inputs, int count,
                             bool is_dry_run) {
  const TaskOptions& task = config.task;
  const Json setup{{"name", task.gymnasium},
                   {"import_folder", task.import_folder},
                   {"files", inputs.sources},
                   {"count", count},
                   {"try", is_dry_run}};
  // OpenBLAS and OpenMP would each start a thread for every core, on top of the trial's own
  // threads.
  return {.arguments = environments_program(task),
          .defaults = {{"OPENBLAS_NUM_THREADS", "1"}, {"OMP_NUM_THREADS", "1"}},
          .input = setup.dump() + "\n"};
}

// Runs one environment briefly to learn its observation and action spaces, and adds its source
// files to `inputs`.
Spaces ask_environment(const Config& config, Inputs& inputs, StopRequests& stop) {
  const std::string& name = config.task.gymnasium;
  if (const std::size_t end = name.rfind(".py:"); end != std::string::npos) {
    const std::string file = name.substr(0, end + 3);
    const std::string text = read_file(file, kMaxJsonBytes);
    inputs.sources[file] = {text.begin(), text.end()};
  }
  const std::string output = stop.output_of(
      environments_command(config, inputs, 1, /*is_dry_run=*/true), "the environment");
  const nlohmann::json spaces =
      nlohmann::json::parse(ChildEnvironments::first_answer(output, config.task.control_key()));
  for (const std::string& file : spaces.value("files", std::vector<std::string>())) {
    const std::string text = read_file(file, kMaxJsonBytes);
    inputs.sources.try_emplace(file, text.begin(), text.end());
  }
  return {spaces.at("observation_size"),
          spaces.at("action_size"),
          spaces.at("discrete"),
          spaces.at("center"),
          spaces.at("scale"),
          spaces.at("low"),
          spaces.at("high"),
          spaces.value("choices", std::vector<int>())};
}

}  // namespace

Inputs control_inputs(const Config& config, StopRequests& stop) {
  constexpr std::int64_t kMaxParameters = 1 << 26;
  constexpr std::int64_t kMaxGroupBytes = 64 << 20;
  Inputs inputs;
  const Spaces spaces = config.task.control_source().empty()
                            ? Spaces{CartPoles::kObservationSize, CartPoles::kActions}
                            : ask_environment(config, inputs, stop);
  const auto bytes = config.control.steps_per_group() *
                     TransitionBatch::width_for(spaces.observation_size, spaces.action_width()) *
                     std::int64_t{sizeof(float)};
  if (bytes > kMaxGroupBytes) {
    throw UserError(
        "a group would take {} MiB, over the limit of {}. Lower control.steps or "
        "control.environments, and raise train.groups_per_step",
        bytes >> 20, kMaxGroupBytes >> 20);
  }
  inputs.spaces = spaces;
  if (network_of(config, inputs).layout.size > kMaxParameters) {
    throw UserError(
        "the networks would have over {} parameters. Lower control.hidden or control.layers",
        kMaxParameters);
  }
  const std::string actions =
      spaces.discrete
          ? fmt::format("{} actions to choose from", fmt::join(spaces.logit_groups(), " x "))
          : fmt::format("actions from [{:g}] to [{:g}]", fmt::join(spaces.low, ", "),
                        fmt::join(spaces.high, ", "));
  inputs.data_fingerprint = fmt::format("{} observed values, {}", spaces.observation_size, actions);
  // The manager treats each evaluation episode as a held-out prompt of no tokens.
  inputs.eval_prompt_tokens.resize(config.eval.episodes);
  return inputs;
}

std::string describe_control(const Config& config, const Inputs& inputs) {
  const ControlOptions& control = config.control;
  return fmt::format(
      "model   policy and value networks with {} hidden layers of {}\n"
      "task    {} ({:.200})\n"
      "train   {} steps of {} groups x {} environments x {} transitions, staleness up to {}\n",
      control.layers, control.hidden,
      config.task.control_source().empty() ? "the built-in CartPole" : config.task.control_source(),
      inputs.data_fingerprint, config.gate.last_step().value, config.gate.groups_per_step,
      control.environments, control.steps, config.gate.max_staleness);
}

ControlNetwork network_of(const Config& config, const Inputs& inputs) {
  INVARIANT(inputs.spaces.has_value());
  const ControlOptions& control = config.control;
  return {*inputs.spaces, control.hidden, control.layers, control.normalize_observations};
}

std::unique_ptr<Environments> make_environments(const Config& config, const Inputs& inputs,
                                                int count) {
  if (config.task.control_source().empty()) return std::make_unique<CartPoles>(count);
  const std::int64_t width =
      Environments::width_for(inputs.spaces.value_or(Spaces()).observation_size);
  return std::make_unique<ChildEnvironments>(
      environments_command(config, inputs, count, /*is_dry_run=*/false),
      ChildEnvironments::Limits{count * width, config.deadlines.startup,
                                config.control.step_timeout});
}

}  // namespace sluice
