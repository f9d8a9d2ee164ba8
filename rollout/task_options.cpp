#include "rollout/task_options.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/base/errors.h"
#include "runtime/config/schema.h"

namespace sluice {
namespace {

constexpr std::size_t kMaxTools = 128;
constexpr std::size_t kMaxVariables = 256;
constexpr std::size_t kMaxArguments = 256;

Option tools_option(std::vector<std::string>& tools) {
  const auto read = [&tools](const Setting& setting) {
    tools.clear();
    for (const Setting& item : setting.items(kMaxTools)) tools.push_back(function_name(item));
  };
  return {.key = "task.tools",
          .values = "`file.py:name`, `package.module:name`, or a list of up to 128",
          .help = "The model may call these functions in an [episode](episodes.md).",
          .read = read,
          .write = [&tools] { return Json(tools); },
          .structured = true,
          .schema = schema::one_or_list_of(schema::text())};
}

Option agent_option(std::string& function, std::vector<std::string>& command) {
  const auto read = [&function, &command](const Setting& setting) {
    function.clear();
    command.clear();
    if (setting.value.is_array()) {
      for (const Setting& item : setting.items(kMaxArguments)) command.push_back(item.text());
    } else if (!setting.value.is_null() && !setting.text().empty()) {
      function = function_name(setting);
      if (function.find(':') == std::string::npos)
        throw UserError("expected file.py:function, or a command as a list, as [python, agent.py]");
    }
  };
  const auto write = [&function, &command] {
    if (!command.empty()) return Json(command);
    return function.empty() ? Json() : Json(function);
  };
  return {
      .key = "task.agent",
      .values =
          "`file.py:name`, `package.module:name`, or a command as a list of up to 256 arguments",
      .help =
          "This [agent](agents.md) plays each episode, and calls the model through the "
          "OpenAI or Anthropic API.",
      .read = read,
      .write = write,
      .structured = true,
      .schema = schema::one_or_list_of(schema::text())};
}

Option pass_env_option(std::vector<std::string>& names) {
  const auto read = [&names](const Setting& setting) {
    names.clear();
    for (const Setting& item : setting.items(kMaxVariables)) {
      names.push_back(item.text());
      // The text is not repeated, since it may be the secret itself.
      if (names.back().find('=') != std::string::npos)
        throw UserError("give each variable's name alone, and set its value in the environment");
    }
  };
  return {.key = "task.pass_env",
          .values = "a variable's name, or a list of up to 256",
          .help =
              "Tools, environments and agents may see these [environment "
              "variables](episodes.md#secrets), "
              "such as API keys.",
          .read = read,
          .write = [&names] { return Json(names); },
          .structured = true,
          .schema = schema::one_or_list_of(schema::text())};
}

Option template_option(std::map<std::string, std::string>& variables) {
  const auto read = [&variables](const Setting& setting) {
    if (!setting.value.is_object())
      throw UserError("expected a map, as {{enable_thinking: false}}");
    variables.clear();
    for (const auto& item : setting.value.items()) {
      variables[item.key()] = Setting{item.value(), {}}.text();
    }
  };
  return {.key = "task.chat_template_kwargs",
          .values = "a map",
          .help = "The chat template receives these variables, such as `{enable_thinking: false}`.",
          .read = read,
          .write = [&variables] { return Json(variables); },
          .structured = true,
          .schema = schema::map_of(schema::text())};
}

}  // namespace

void TaskOptions::declare(OptionSet& options) {
  options.add_choice("task.builtin", builtin, {"none", "reverse", "cartpole"},
                     "This selects a built-in task, which needs no data, reward or Python.");
  options.add_text("task.gymnasium", gymnasium, "an id, `file.py:name` or `package.module:name`",
                   function_name,
                   "This names the Gymnasium environment of a [control task](control.md), or a "
                   "function that makes the environment.");
  options.add_text("task.program", program, "a path", absolute_path,
                   "This program provides [an environment in C++](control.md#an-environment-in-c), "
                   "in place of `task.gymnasium`.");
  options.add(data_option(
      "task.data", data,
      "The prompts come from this JSONL, JSON, CSV, TSV or Parquet file, or from this data "
      "set's folder or hub id. TRL calls it `train_dataset`, and verl `train_files`."));
  options.add("task.data_config", data_config, "This selects a configuration of the data set.");
  options.add("task.data_split", data_split, "This selects the split of `task.data` to train on.");
  options.add(data_option(
      "task.eval_data", eval_data,
      "The held-out prompts for [evaluation](evaluation.md) come from this file or data "
      "set. TRL calls it `eval_dataset`, and verl `val_files`."));
  options.add("task.eval_split", eval_split,
              "This selects the split of `task.eval_data` to evaluate on.");
  options.add("task.shuffle", shuffle, "If true, each epoch takes the rows in a new order.");
  options.add(
      "task.prompt_field", prompt_field,
      "This column holds the prompts, as text or chat messages. verl calls it `prompt_key`.");
  options.add("task.answer_field", answer_field,
              "Built-in rewards compare with this column, and rewards in verl's form get it as "
              "`ground_truth`. Unless set, it is [`answer` or verl's own](tasks.md#rewards).");
  options.add("task.completion_field", completion_field,
              "With `train.algorithm: sft`, this column holds the answers to train on, as text or "
              "chat messages.");
  options.add_choice("task.chat", chat, {"auto", "true", "false"},
                     "If true, text prompts go through the chat template. `auto` is true if the "
                     "model has a template.");
  options.add("task.system_prompt", system_prompt,
              "This system message goes before each prompt that has none.");
  options.add(template_option(chat_template_kwargs));
  options.add("task.max_prompt_tokens", max_prompt_tokens, {1, 1 << 20}, "auto",
              "A prompt may have at most this many tokens. `auto` is the model's context less "
              "`sampling.max_new_tokens`, and at most 8192 for an agent. verl calls it "
              "`max_prompt_length`.");
  options.add_choice("task.long_prompts", long_prompts, {"error", "skip"},
                     "This chooses what happens to a prompt over `task.max_prompt_tokens`. The "
                     "ledger lists a skipped prompt as filtered.");
  options.add(reward_option(reward));
  options.add("task.conversational", conversational,
              "If true, a reward in TRL's form gets messages even for prompts that are text. The "
              "messages include `task.system_prompt`.");
  options.add(
      "task.failure_reward", failure_reward, {-kMaxWeight, kMaxWeight}, "null",
      "If set, a sample that has failed is trained with this reward instead of being left out.");
  options.add("task.reward_timeout", reward_timeout, std::chrono::milliseconds(10),
              "Each call of a reward, the filter, a tool or `task.environment` may take this long, "
              "not counting its time in the queue.");
  options.add("task.reward_processes", reward_processes, {1, 1024},
              "Each rollout actor runs at most this many calls of your code at once. Processes "
              "start as calls queue up.");
  options.add_text("task.filter", filter,
                   "`file.py:name`, `package.module:name` or `mixed_rewards`", function_name,
                   "This function decides whether a scored group is trained on.");
  options.add_text(
      "task.environment", environment, "`file.py:Class` or `package.module:Class`", function_name,
      "This class answers each of the model's turns in an [episode](episodes.md), or has "
      "tools as its methods. TRL "
      "calls it `environment_factory`.");
  options.add(tools_option(tools));
  options.add(agent_option(agent_function, agent_command));
  options.add(
      "task.max_turns", max_turns, {1, 10'000},
      "The model takes at most this many turns in an episode, and an agent makes at most this "
      "many calls. verl calls it "
      "`max_assistant_turns`.");
  options.add("task.episode_timeout", episode_timeout, std::chrono::milliseconds(10),
              "An episode ends once its tools, environment or agent have taken this long in all.");
  options.add(pass_env_option(pass_env));
  options.add_text("task.python", python, "a path or a program's name", program_name,
                   "This Python runs rewards, tools, environments and agents. Unless set, Sluice's "
                   "own Python does.");
  options.add_text("task.import_folder", import_folder, "a path", absolute_path,
                   "This folder is searched first for `package.module`. Unless set, it is the "
                   "config file's folder.");
}

void TaskOptions::complete_sources() {
  for (DataSources* sources : {&data, &eval_data}) {
    if (!is_mix(*sources) && !is_mix(data)) continue;
    for (DataSource& source : *sources) source.name = name_of(source);
  }
  const bool has_several_rewards =
      std::ranges::any_of(data, [](const DataSource& each) { return !each.reward.empty(); });
  for (DataSource& source : eval_data) {
    const auto trained = std::ranges::find(data, source.name, &DataSource::name);
    if (trained == data.end() && source.reward.empty() && has_several_rewards) {
      throw UserError(
          "task.eval_data: which reward scores '{}' is not clear. Give it a reward, or the name of "
          "a data set of task.data, as in {{path: ..., name: {}}}",
          source.name, data[0].name);
    }
    if (source.name.empty() || trained == data.end()) continue;
    if (source.reward.empty()) source.reward = trained->reward;
    for (const auto field :
         {&DataSource::prompt_field, &DataSource::answer_field, &DataSource::completion_field}) {
      if ((source.*field).empty()) source.*field = (*trained).*field;
    }
  }
}

bool TaskOptions::scores_held_out_data() const {
  TaskOptions task = *this;
  task.complete_sources();
  return std::ranges::any_of(task.eval_data,
                             [&](const DataSource& each) { return is_scored(each); });
}

std::vector<std::string*> TaskOptions::functions() {
  std::vector<std::string*> all{&filter, &environment, &agent_function, &gymnasium};
  for (std::string& tool : tools) all.push_back(&tool);
  for (WeightedReward& each : reward) all.push_back(&each.function);
  for (DataSources* sources : {&data, &eval_data}) {
    for (DataSource& source : *sources) {
      for (WeightedReward& each : source.reward) all.push_back(&each.function);
    }
  }
  return all;
}

void TaskOptions::check() const {
  if (builtin != BuiltinTask::kNone && !control_source().empty()) {
    throw UserError("set task.builtin to none to use {}", control_key());
  }
  if (!gymnasium.empty() && !program.empty())
    throw UserError("set just one of task.gymnasium and task.program");
  if (kind() == TaskKind::kControl) return;
  if (builtin != BuiltinTask::kNone) {
    if (data.empty() && eval_data.empty() && reward.empty() && filter.empty() &&
        system_prompt.empty() && !has_episodes() && !conversational && !failure_reward &&
        pass_env.empty()) {
      return;
    }
    throw UserError(
        "task.builtin has its own prompts and reward. Set it to none to use task.data, "
        "task.eval_data, task.reward, task.filter, task.system_prompt, task.environment, "
        "task.tools, task.agent, task.conversational, task.failure_reward or task.pass_env");
  }
  if (data.empty()) throw UserError("task.data is required: a file of prompts, or a hub id");
  check_sources("task.data", data);
  check_sources("task.eval_data", eval_data);
  if (!eval_data.empty() && eval_data[0].weight)
    throw UserError("task.eval_data takes no weights, since every held-out row is evaluated once");
  if (has_agent() && has_turns()) {
    throw UserError("task.agent brings its own tools, so remove task.environment and task.tools");
  }
  if (!tools.empty() && max_turns < 2) {
    throw UserError("task.max_turns must be 2 or more with tools, or no result could be read");
  }
  if (chat == Chat::kNever && has_episodes()) {
    throw UserError("an episode's turns need the chat template, but task.chat is false");
  }
  if (chat == Chat::kNever && !system_prompt.empty()) {
    throw UserError("task.system_prompt needs the chat template, but task.chat is false");
  }
}

}  // namespace sluice
