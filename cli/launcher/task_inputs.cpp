#include "cli/launcher/task_inputs.h"

#include <fmt/chrono.h>

#include <ctime>

#include "cli/process/console.h"
#include "cli/process/installation.h"
#include "model/spec/families/families.h"
#include "rollout/reverse_task.h"
#include "runtime/base/errors.h"
#include "runtime/wire/serialize.h"

namespace sluice {
namespace {

struct WorkerAnswer {
  Inputs inputs;
  std::string error;
  std::vector<std::string> warnings;
  std::vector<std::string> scores;  // Lines about the samples that were tried.
  WIRE_FIELDS(inputs, error, warnings, scores);
};

Inputs ask_python(const char* command, const Config& config, const Json& request,
                  StopRequests& stop) {
  auto answer = from_msgpack<WorkerAnswer>(
      stop.output_of(python_worker(command, config, request), "the Python worker"));
  for (const std::string& warning : answer.warnings) print_error("warning: " + warning);
  for (const std::string& line : answer.scores) print(line);
  if (!answer.error.empty()) throw UserError("{}", answer.error);
  return std::move(answer.inputs);
}

Inputs builtin_inputs(const Config& config, const Preparation& what) {
  if (what.starting_model && !fs::is_directory(config.model.path)) {
    throw UserError("model.path: {} is not a folder, which task.builtin needs", config.model.path);
  }
  const std::vector lengths(reverse_task::kRows, reverse_task::kPromptTokens);
  return {.model_folder = config.model.path,
          .end_tokens = {},
          .prompt_tokens = lengths,
          .largest_token = reverse_task::kVocabulary - 1,
          .eval_prompt_tokens = lengths};
}

// Some chat templates print the date, which must not change a reproducible trial's prompts.
std::string time_for_templates(const Config& config) {
  if (config.gate.reproducible) return "2026-01-01T00:00:00";
  const std::time_t now = std::time(nullptr);
  return fmt::format("{:%FT%T}", *std::localtime(&now));
}

}  // namespace

Inputs read_task(const Config& config, const Preparation& what, StopRequests& stop) {
  const std::string started =
      what.trial.started.empty() ? time_for_templates(config) : what.trial.started;
  Json request{{"model_types", model_types()},
               {"try_reward", what.tried.has_value()},
               {"base", what.trial.base},
               {"data_fingerprint", what.trial.data_fingerprint},
               {"teacher", what.teacher},
               {"started", started},
               {"stored_settings", what.trial.settings},
               {"evaluates_only", what.evaluates_only}};
  if (const auto& tried = what.tried) {
    request["completion"] = tried->completion ? Json(*tried->completion) : Json();
    request["row"] = tried->row ? Json(*tried->row) : Json();
  }
  if (const auto& serving = what.serving) {
    request["serving"] = {
        {"model", serving->model},
        {"host", serving->host},
        {"port", serving->port},
        {"max_new_tokens", serving->max_new_tokens ? Json(*serving->max_new_tokens) : Json()}};
  }
  Inputs inputs = config.task.traits().has_python_worker
                      ? ask_python("prepare", config, request, stop)
                      : builtin_inputs(config, what);
  inputs.started = started;
  inputs.evaluates_only = what.evaluates_only;
  return inputs;
}

fs::path fetch_model(const Config& config, const std::string& path, bool with_weights,
                     StopRequests& stop) {
  if (fs::is_directory(path)) return path;
  return ask_python("fetch", config,
                    {{"path", path},
                     {"key", path == config.objective.teacher_path ? "teacher.path" : "model.path"},
                     {"weights", with_weights}},
                    stop)
      .model_folder;
}

}  // namespace sluice
