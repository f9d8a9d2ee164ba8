#include "rollout/reward_options.h"

#include <nlohmann/json.hpp>

#include "runtime/base/errors.h"
#include "runtime/config/schema.h"

namespace sluice {
namespace {

constexpr std::size_t kMaxRewards = 32;
constexpr int kMaxConcurrentCalls = 1 << 16;
constexpr int kMaxRetries = 20;

void read_reward_field(const std::string& key, const Setting& setting, WeightedReward& reward) {
  if (key == "function") {
    reward.function = function_name(setting);
  } else if (key == "weight") {
    reward.weight = setting.number(-kMaxWeight, kMaxWeight);
  } else if (key == "kwargs" && setting.value.is_object()) {
    reward.kwargs = setting.value.dump();
  } else if (key == "max_concurrent") {
    reward.max_concurrent = setting.whole_number(1, kMaxConcurrentCalls);
  } else if (key == "retries") {
    reward.retries = setting.whole_number(0, kMaxRetries);
  } else {
    throw UserError(
        "a reward has only function, weight, max_concurrent and retries, with any further "
        "arguments as kwargs: {{name: value}}");
  }
}

WeightedReward read_reward(const Setting& setting) {
  if (!setting.value.is_object()) return {function_name(setting)};
  if (!setting.value.contains("function"))
    throw UserError("write a weighted reward as {{function: rewards.py:name, weight: 0.5}}");
  WeightedReward reward;
  for (const auto& item : setting.value.items()) {
    try {
      read_reward_field(item.key(), {item.value(), setting.folder}, reward);
    } catch (const UserError& error) {
      throw UserError("{:.60}: {}", item.key(), error.what());
    }
  }
  return reward;
}

}  // namespace

std::string function_name(const Setting& setting) {
  std::string text = setting.text();
  const std::size_t end = text.rfind(".py:");
  if (end == std::string::npos) return text;
  return setting.absolute(text.substr(0, end + 3)).string() + text.substr(end + 3);
}

Option reward_option(std::vector<WeightedReward>& rewards) {
  const auto read = [&rewards](const Setting& setting) {
    rewards.clear();
    for (const Setting& item : setting.items(kMaxRewards)) rewards.push_back(read_reward(item));
  };
  const auto write = [&rewards] {
    Json list = Json::array();
    for (const auto& [function, weight, kwargs, max_concurrent, retries] : rewards) {
      list.push_back({{"function", function}, {"weight", weight}});
      if (!kwargs.empty()) list.back()["kwargs"] = Json::parse(kwargs);
      if (max_concurrent) list.back()["max_concurrent"] = *max_concurrent;
      if (retries > 0) list.back()["retries"] = retries;
    }
    return list;
  };
  const Schema weighted =
      schema::record({{"function", schema::text()},
                      {"weight", schema::number(-kMaxWeight, kMaxWeight)},
                      {"kwargs", schema::map_of("{}")},
                      {"max_concurrent", schema::whole_number(1, kMaxConcurrentCalls)},
                      {"retries", schema::whole_number(0, kMaxRetries)}});
  return {
      .key = "task.reward",
      .values =
          "`file.py:name`, `package.module:name`, `exact`, `final_number`, `math_verify`, "
          "or a list of "
          "up to 32 of these or of `{function: ..., weight: ..., kwargs: {...}, max_concurrent: "
          "..., retries: ...}`",
      .help =
          "These functions score the completions, and several are summed by weight. The last two "
          "fields are for [judges](judges.md). TRL calls "
          "it `reward_funcs`, and verl `custom_reward_function`.",
      .read = read,
      .write = write,
      .structured = true,
      .schema = schema::one_or_list_of(schema::any_of(
          {schema::one_of({"exact", "final_number", "math_verify"}), schema::text(), weighted}))};
}

}  // namespace sluice
