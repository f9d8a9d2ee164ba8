// Implements `sluice serve`. It runs as an evaluation with one lease, which never ends, and whose
// agents are the clients. A served model therefore sees requests exactly as it did in training.

#include "actors/config/config_rules.h"
#include "cli/commands/commands.h"
#include "cli/launcher/scratch_trial.h"
#include "cli/trials/trial_names.h"
#include "runtime/base/errors.h"
#include "runtime/config/config_reader.h"
#include "runtime/os/text.h"

namespace sluice {
namespace {

constexpr int kDefaultContext = 32'768;
constexpr int kCallsAtOnce = 256;

// A name that is neither a folder nor in an existing experiment is taken for a hub id.
bool names_a_model(const std::string& name) {
  if (fs::is_directory(name)) return !fs::exists(TrialFolder(name).identity());
  return !fs::exists(runs_folder() / *fs::path(name).begin());
}

void refuse_unserved_settings(const Overrides& overrides, bool may_move_model) {
  for (const std::string& setting : overrides) {
    const std::string key = setting.substr(0, setting.find('='));
    const bool is_for_one_server =
        is_among(key, {"generation"}) &&
        !is_among(key, {"generation.count", "generation.routing", "generation.sglang"});
    if (is_for_one_server || (key == "model.path" && may_move_model) ||
        is_among(key, {"seed", "model.dtype", "model.disable_kernels", "sampling.temperature",
                       "sampling.top_p", "sampling.top_k", "sampling.stop",
                       "sampling.max_new_tokens", "task.max_prompt_tokens",
                       "task.chat_template_kwargs", "deadlines", "restarts"})) {
      continue;
    }
    throw UserError("{} has no part in `sluice serve`", key);
  }
}

// Returns the settings that decide how a trial's model answers, and defaults for all others.
Config settings_of(const TrialFolder& trial, ServeSettings& serving) {
  const Config stored = load_config(trial.config(), {});
  if (!stored.task.traits().trains_language_model)
    throw UserError("{} trained a control policy, and not a language model", trial.name());
  Config config;
  config.seed = stored.seed;
  config.model = stored.model;
  config.deadlines = stored.deadlines;
  config.sampling.temperature = stored.sampling.temperature;
  config.sampling.truncation = stored.sampling.truncation;
  config.sampling.stop = stored.sampling.stop;
  config.task.chat_template_kwargs = stored.task.chat_template_kwargs;
  if (stored.is_supervised()) return config;
  serving.max_new_tokens = stored.sampling.max_turn_tokens.value_or(stored.sampling.max_new_tokens);
  return config;
}

// The worker reads no data and runs no agent, but the other actors need a config that has both.
void make_one_endless_lease(Config& config) {
  config.experiment = "serve";
  config.task.data = config.task.eval_data = {{"/dev/null"}};
  config.task.agent_command = {"clients"};
  config.gate.steps = config.gate.groups_per_step = 1;
  config.gate.max_staleness = 0;
  config.generation_count = 1;
  config.learner.replay_routing = false;
  config.sampling.group_size = kCallsAtOnce;
  // A prompt and its answer share the context, so all but one token of it count as the prompt's.
  config.sampling.max_new_tokens = 1;
  config.task.max_prompt_tokens = config.task.max_prompt_tokens.value_or(kDefaultContext - 1);
}

}  // namespace

ExitStatus serve_command(const std::string& name, const Overrides& overrides,
                         const std::string& step, const ServeFlags& flags) {
  if (name.empty()) throw UserError("name a trial or a model to serve");
  ServeSettings serving{in_utf8(name), flags.host, flags.port, std::nullopt};
  std::optional<TrialFolder> source;
  Config config;
  if (names_a_model(name)) {
    if (step != "last") throw UserError("--step is for a trial, and {} is a model", name);
    config.model.path = fs::is_directory(name) ? fs::absolute(name).string() : name;
  } else {
    source = find_trial(name);
    in_utf8(source->root());
    check_format(*source);
    config = settings_of(*source, serving);
  }
  refuse_unserved_settings(overrides, source && ScratchTrial::reads_starting_model(*source, step));
  config.sampling.max_new_tokens = 0;
  read_overrides(config.options(), overrides);
  if (config.sampling.max_new_tokens > 0) serving.max_new_tokens = config.sampling.max_new_tokens;
  make_one_endless_lease(config);
  config.eval = {.every = 1, .temperature = config.sampling.temperature};
  check_together(config);

  ScratchTrial trial;
  const Preparation what{.serving = serving};
  Prepared prepared = source ? trial.prepare_checkpoint(*source, step, std::move(config), what)
                             : trial.prepare_model(std::move(config), what);
  const Termination termination = trial.run(prepared);
  if (termination.ending == Ending::kSignalled) return ExitStatus::kFinished;
  throw std::runtime_error("serving failed: " + (termination.cause.empty()
                                                     ? "its processes keep dying"
                                                     : termination.cause));
}

}  // namespace sluice
