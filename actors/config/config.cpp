#include "actors/config/config.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "actors/config/config_rules.h"
#include "actors/config/foreign_keys.h"
#include "generation/remote/sglang_options.h"
#include "runtime/base/errors.h"
#include "runtime/config/config_reader.h"
#include "runtime/config/schema.h"
#include "runtime/os/text.h"

// Declares the trial-wide config keys, says which keys may change on a resume, and loads a config.
namespace sluice {
namespace {

// Names are restricted because they become folders and are typed on command lines.
std::string folder_name(const Setting& setting) {
  constexpr std::size_t kLongest = 100;
  std::string name = setting.text();
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c > 127 ||
           std::string_view("._-+=@,").find(c) != std::string::npos;
  };
  if (name.size() > kLongest || name[0] == '.' || name[0] == '-' ||
      !std::ranges::all_of(name, allowed)) {
    throw UserError("use up to {} letters, digits and ._-+=@, and start with no '.' or '-'",
                    kLongest);
  }
  return name;
}

// A key that is not listed here cannot change on a resume, so that a new key cannot corrupt a trial
// by oversight. Paths may change because a resume compares the contents of their files.
void allow_harmless_changes(OptionSet& options) {
  for (const char* key : {"model.path",
                          "model.dtype",
                          "model.disable_kernels",
                          "task.data",
                          "task.eval_data",
                          "task.eval_split",
                          "task.environment",
                          "task.tools",
                          "task.agent",
                          "task.max_turns",
                          "task.episode_timeout",
                          "task.gymnasium",
                          "task.program",
                          "task.reward",
                          "task.answer_field",
                          "task.conversational",
                          "task.failure_reward",
                          "task.pass_env",
                          "task.reward_timeout",
                          "task.reward_processes",
                          "task.filter",
                          "task.python",
                          "task.import_folder",
                          "control.step_timeout",
                          "control.value_coef",
                          "train.max_importance",
                          "train.kl_coef",
                          "train.entropy_coef",
                          "train.mask_truncated",
                          "teacher",
                          "train.clip_low",
                          "train.clip_high",
                          "train.replace_uniform_groups",
                          "train.overlong_tokens",
                          "train.overlong_penalty",
                          "train.lr",
                          "train.max_grad_norm",
                          "train.steps",
                          "train.epochs",
                          "train.stop_at_reward",
                          "train.max_failed_in_a_row",
                          "train.max_filtered_in_a_row",
                          "eval",
                          "checkpoint",
                          "log",
                          "rollout",
                          "generation",
                          "learner",
                          "cluster",
                          "deadlines",
                          "restarts"}) {
    options.allow_change(key);
  }
}

}  // namespace

void GateOptions::declare(OptionSet& options) {
  options.add("train.steps", steps, {1, kMaxSteps}, "null",
              "The trial trains for this many steps, each on one batch. Set either this key or "
              "`train.epochs`.");
  options.add("train.epochs", epochs, {1, kMaxSteps}, "null",
              "The trial takes enough steps to train on each row this many times, rounded up to a "
              "whole step. A filtered or failed group is replaced by another, which takes further "
              "passes over the data.");
  options.add("train.stop_at_reward", stop_at_reward, {-1e30, 1e30}, "null",
              "The trial finishes early once a step's `reward` is this or more.");
  options.add("train.groups_per_step", groups_per_step, {1, kMaxInFlight},
              "Each step trains on a batch of this many groups, one for each prompt.");
  options.add("train.max_staleness", max_staleness, {0, 1000},
              "The weights that sampled a token may be at most this many versions older than the "
              "weights that train on it. 0 is on-policy training.");
  options.add(
      "train.max_failed_in_a_row", max_failed_in_a_row, {1, kMaxSteps},
      "The trial fails once this many groups have failed, with no usable group between them.");
  options.add("train.max_filtered_in_a_row", max_filtered_in_a_row, {1, kMaxSteps},
              "The trial fails once this many groups have been filtered out, with no usable group "
              "between them.");
  options.add("train.reproducible", reproducible,
              "If true, the weights depend only on the config and the kind of device, and are [the "
              "same bits in every run](reproducible.md).");
  options.add("rollout.max_concurrent", max_concurrent, {1, kMaxInFlight}, "auto",
              "At most this many groups are in flight (handed out, but not yet at the learner) in "
              "the whole trial. `auto` is as many as `train.max_staleness` allows, or fewer if "
              "their environments would not fit in memory.");
}

Step GateOptions::last_step() const {
  INVARIANT(steps.has_value());
  return {*steps};
}

int GateOptions::most_in_flight() const {
  return max_concurrent.value_or(std::min(kMaxInFlight, (max_staleness + 1) * groups_per_step));
}

OptionSet Config::options() {
  OptionSet set;
  set.add_text("experiment", experiment, "a name", folder_name,
               "Related trials are kept together under this name.")
      .required = true;
  set.add_text("trial", trial, "a name", folder_name,
               "This names the trial. Unless set, the name is made from the date and time.");
  set.add("seed", seed, {0, INT32_MAX},
          "This seeds the order of the rows, the sampling, and any random starting weights.");
  model.declare(set);
  task.declare(set);
  control.declare(set);
  sampling.declare(set);
  objective.declare(set);
  optimizer.declare(set);
  gate.declare(set);
  eval.declare(set);
  checkpoint.declare(set);
  log.declare(set);
  set.add("rollout.count", rollout_count, {1, kMaxActorsOfARole},
          "The trial runs this many rollout actors, each with its own worker.");
  set.add("rollout.max_count", rollout_max_count, {1, kMaxActorsOfARole}, "null",
          "If set, Sluice adds rollout actors while the learner waits for rewards, until there are "
          "this many.");
  rollout_needs.declare_needs(
      set, "rollout.",
      "Each rollout actor reserves this share of a GPU for its rewards. `auto` reserves none.");
  set.add("generation.count", generation_count, {1, kMaxActorsOfARole}, "auto",
          "The trial runs this many generation servers. `auto` is what the "
          "[plan](sizes.md#what-auto-chooses) chooses for this machine's GPUs, and otherwise 1.");
  set.add(sglang_option(sglang));
  set.add_choice("generation.routing", routing, {"least_tokens", "least_requests", "round_robin"},
                 "This chooses the server for each group: the one with the fewest tokens or "
                 "requests outstanding, or each server in turn.");
  generation_needs.declare_needs(
      set, "generation.",
      "Each server reserves this share of a GPU, and 0 runs it on the CPU. On one machine, `auto` "
      "uses a GPU if any is visible, and shares it if need be. [Several "
      "hosts](clusters.md#what-gpus-auto-means) have further rules. To use more GPUs, raise "
      "`generation.count` or `generation.tensor_parallel`.");
  set.add_choice(
      "generation.transport", transport, {kTransportNames.begin(), kTransportNames.end()},
      "This chooses [how new weights reach the servers](gpus.md#how-weights-reach-the-servers). "
      "`auto` is the fastest way that the placement of the learner and the servers allows.");
  serving.declare(set);
  scheduler.declare(set);
  learner.declare(set);
  learner_needs.declare_needs(
      set, "learner.",
      "Each learner reserves this share of a GPU, and 0 runs it on the CPU. On one machine, `auto` "
      "uses a GPU if any is visible, and gives each learner a different one. [Several "
      "hosts](clusters.md#what-gpus-auto-means) have further rules. To use more GPUs, raise "
      "`learner.count`.");
  cluster.declare(set);
  deadlines.declare(set);
  set.add("restarts.max", max_restarts, {0, 1 << 20},
          "An actor that dies is replaced at most this many times in a row, and its next death "
          "fails the trial. The count starts again whenever the actor gets work done.");
  set.set_foreign_keys(foreign_keys());
  allow_harmless_changes(set);
  if (!has_fixed_versions()) set.allow_change("train.max_staleness");
  set.optional_when("model.path", [this] { return !task.traits().trains_language_model; });
  set.optional_when("sampling.max_new_tokens",
                    [this] { return !task.traits().trains_language_model || is_supervised(); });
  return set;
}

std::string config_schema() {
  Json schema{{"$schema", "http://json-schema.org/draft-07/schema#"}, {"title", "A Sluice config"}};
  schema.update(Json::parse(schema::of(Config().options())));
  return schema.dump(2);
}

Config load_config(const fs::path& file, const std::vector<std::string>& overrides) {
  const std::string text = read_file(file, kMaxConfigBytes);
  Config config;
  read_config(config.options(), file, text, overrides);
  if (config.task.kind() == TaskKind::kControl) {
    config = control_defaults();
    read_config(config.options(), file, text, overrides);
  }
  if (config.task.import_folder.empty()) {
    config.task.import_folder = in_utf8(fs::weakly_canonical(fs::absolute(file).parent_path()));
  }
  try {
    check_together(config);
  } catch (const UserError& error) {
    throw UserError("{}: {}", file.string(), error.what());
  }
  return config;
}

}  // namespace sluice
