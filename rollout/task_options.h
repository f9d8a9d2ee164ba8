#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "rollout/data_sources.h"
#include "rollout/task_kind.h"
#include "runtime/base/clock.h"
#include "runtime/config/options.h"

namespace sluice {

enum class BuiltinTask : std::uint8_t { kNone, kReverse, kCartPole };
enum class Chat : std::uint8_t { kAuto, kAlways, kNever };
enum class LongPrompts : std::uint8_t { kError, kSkip };

// The `task.*` config options: what the policy is asked, and how its answers are scored. The Python
// worker reads most of these.
struct TaskOptions {
  BuiltinTask builtin = BuiltinTask::kNone;
  std::string gymnasium;
  std::string program;
  DataSources data;
  std::string data_config;
  std::string data_split = "train";
  DataSources eval_data;
  std::string eval_split = "test";
  bool shuffle = true;
  std::string prompt_field = "prompt";
  std::string answer_field;
  std::string completion_field = "completion";
  Chat chat = Chat::kAuto;
  std::string system_prompt;
  std::map<std::string, std::string> chat_template_kwargs;
  std::optional<int> max_prompt_tokens;
  LongPrompts long_prompts = LongPrompts::kError;
  std::vector<WeightedReward> reward;
  bool conversational = false;
  std::optional<double> failure_reward;
  Duration reward_timeout = std::chrono::seconds(30);
  int reward_processes = 16;
  std::string filter;
  std::string environment;
  std::vector<std::string> tools;
  // `task.agent` sets one of these two: a function's name, or a command's arguments.
  std::string agent_function;
  std::vector<std::string> agent_command;
  int max_turns = 8;
  Duration episode_timeout = std::chrono::minutes(10);
  std::vector<std::string> pass_env;
  std::string python;
  std::string import_folder;

  void declare(OptionSet& options);
  void check() const;  // Throws UserError if the keys do not go together.
  // Names the data sets of a mix. A held-out one gets the reward and the columns that it does not
  // set from the training data set of its name.
  void complete_sources();
  // Returns whether something scores the samples of a completed source.
  [[nodiscard]] bool is_scored(const DataSource& source) const {
    return !source.reward.empty() || !reward.empty() || !environment.empty() || has_agent();
  }
  [[nodiscard]] bool scores_held_out_data() const;
  // Returns the settings that name the user's Python functions, each of which may start with a
  // file's path.
  [[nodiscard]] std::vector<std::string*> functions();

  [[nodiscard]] TaskKind kind() const {
    if (builtin == BuiltinTask::kCartPole || !control_source().empty()) return TaskKind::kControl;
    return builtin == BuiltinTask::kNone ? TaskKind::kText : TaskKind::kBuiltinText;
  }
  [[nodiscard]] TaskTraits traits() const { return traits_of(kind()); }
  // For a control task that is not built in, these two methods return the name of its environment,
  // and the config key that gave the name.
  [[nodiscard]] const std::string& control_source() const {
    return program.empty() ? gymnasium : program;
  }
  [[nodiscard]] const char* control_key() const {
    return program.empty() ? "task.gymnasium" : "task.program";
  }
  // With tools or an environment, Sluice drives an episode's turns. An agent drives them itself.
  [[nodiscard]] bool has_turns() const { return !environment.empty() || !tools.empty(); }
  [[nodiscard]] bool has_agent() const { return !agent_function.empty() || !agent_command.empty(); }
  [[nodiscard]] bool has_episodes() const { return has_turns() || has_agent(); }
};

}  // namespace sluice
