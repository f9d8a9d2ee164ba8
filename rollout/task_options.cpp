#include "rollout/task_options.h"

#include <nlohmann/json.hpp>

#include "runtime/errors.h"

namespace sluice {
namespace {

constexpr std::size_t kMaxRewards = 32;
constexpr double kMaxWeight = 1e6;

// "file.py:name" gets an absolute path. A module's or a built-in's name stays as it is.
std::string function_name(const Setting& setting) {
  std::string text = setting.text();
  const std::size_t end = text.rfind(".py:");
  if (end == std::string::npos) return text;
  return setting.absolute(text.substr(0, end + 3)).string() + text.substr(end + 3);
}

WeightedReward read_reward(const Setting& setting) {
  const Json& value = setting.value;
  if (!value.is_object()) return {function_name(setting)};
  const bool weighted = value.contains("weight");
  if (!value.contains("function") || value.size() != (weighted ? 2 : 1)) {
    throw UserError("write a weighted reward as {{function: rewards.py:name, weight: 0.5}}");
  }
  return {function_name({value["function"], setting.folder}),
          weighted ? Setting{value["weight"], {}}.number(-kMaxWeight, kMaxWeight) : 1};
}

Option reward_option(std::vector<WeightedReward>& rewards) {
  const auto read = [&rewards](const Setting& setting) {
    rewards.clear();
    if (setting.value.is_null()) return;
    if (!setting.value.is_array()) return rewards.push_back(read_reward(setting));
    if (setting.value.size() > kMaxRewards) throw UserError("over {} rewards", kMaxRewards);
    for (const Json& item : setting.value) rewards.push_back(read_reward({item, setting.folder}));
  };
  const auto write = [&rewards] {
    Json list = Json::array();
    for (const auto& [function, weight] : rewards) {
      list.push_back({{"function", function}, {"weight", weight}});
    }
    return list;
  };
  return {.key = "task.reward",
          .values =
              "`file.py:name`, `package.module:name`, `exact`, `final_number`, or a list of "
              "up to 32 of these or of `{function: ..., weight: ...}`",
          .help = "Scores the completions. Several are summed by weight.",
          .read = read,
          .write = write,
          .known_as = {"reward_funcs", "custom_reward_function"},
          .structured = true};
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
          .help = "Variables for the chat template, such as `{enable_thinking: false}`.",
          .read = read,
          .write = [&variables] { return Json(variables); },
          .structured = true};
}

}  // namespace

void TaskOptions::declare(OptionSet& options) {
  options.add_choice("task.builtin", builtin, {"none", "reverse"},
                     "A task that needs no data, reward or Python.");
  options
      .add_text("task.data", data, "a path or a hub id", path_or_hub_id,
                "The prompts: JSONL, JSON, CSV, TSV or Parquet, or a data set's folder or hub id.")
      .known_as = {"dataset", "train_dataset", "train_files"};
  options.add("task.data_config", data_config, "Which configuration of a data set.");
  options.add("task.data_split", data_split, "Which split of a data set.");
  options.add("task.shuffle", shuffle, "Whether each epoch takes the rows in a new order.");
  options.add("task.prompt_field", prompt_field, "The column of prompts: text or chat messages.")
      .known_as = {"prompt_key"};
  options.add("task.answer_field", answer_field, "The column that built-in rewards compare with.");
  options.add_choice("task.chat", chat, {"auto", "true", "false"},
                     "Whether text prompts go through the chat template. `auto`: if there is one.");
  options.add("task.system_prompt", system_prompt, "Goes before each prompt that has none.");
  options.add(template_option(chat_template_kwargs));
  options
      .add("task.max_prompt_tokens", max_prompt_tokens, {1, 1 << 20}, "auto",
           "The longest prompt. `auto`: the model's context less `sampling.max_new_tokens`.")
      .known_as = {"max_prompt_length"};
  options.add_choice("task.long_prompts", long_prompts, {"error", "skip"},
                     "What a longer prompt does. A skipped one is in the ledger as filtered.");
  options.add(reward_option(reward));
  options.add("task.reward_timeout", reward_timeout, std::chrono::milliseconds(10),
              "For each call of a reward or the filter, not counting the queue.");
  options.add("task.reward_processes", reward_processes, {1, 1024},
              "The most calls at once for each rollout actor. Processes start as calls queue up.");
  options.add_text("task.filter", filter,
                   "`file.py:name`, `package.module:name` or `mixed_rewards`", function_name,
                   "Says whether to train a scored group.");
  options.add_text("task.python", python, "a path or a program's name", program_name,
                   "The Python that runs rewards and the filter, if not Sluice's own.");
  options.add_text("task.import_folder", import_folder, "a path", absolute_path,
                   "Searched first for `package.module`. Unless set, the config file's folder.");
  options.refuse("task.eval_data", "this release does not evaluate during a run");
}

void TaskOptions::check() const {
  if (builtin != BuiltinTask::kNone) {
    if (data.empty() && reward.empty() && filter.empty() && system_prompt.empty()) return;
    throw UserError(
        "task.builtin has its own prompts and reward. Set it to none to use task.data, "
        "task.reward, task.filter or task.system_prompt");
  }
  if (data.empty()) throw UserError("task.data is required: a file of prompts, or a hub id");
  if (reward.empty()) {
    throw UserError("task.reward is required: file.py:function, exact or final_number");
  }
  if (chat == Chat::kNever && !system_prompt.empty()) {
    throw UserError("task.system_prompt needs the chat template, but task.chat is false");
  }
}

}  // namespace sluice
