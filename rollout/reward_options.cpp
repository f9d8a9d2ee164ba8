#include "rollout/reward_options.h"

#include <nlohmann/json.hpp>

#include "runtime/base/errors.h"
#include "runtime/config/schema.h"

namespace sluice {
namespace {

constexpr std::size_t kMaxRewards = 32;

WeightedReward read_reward(const Setting& setting) {
  const Json& value = setting.value;
  if (!value.is_object()) return {function_name(setting)};
  const bool weighted = value.contains("weight");
  const bool has_kwargs = value.contains("kwargs") && value["kwargs"].is_object();
  if (!value.contains("function") ||
      value.size() != 1U + (weighted ? 1 : 0) + (has_kwargs ? 1 : 0)) {
    throw UserError(
        "write a weighted reward as {{function: rewards.py:name, weight: 0.5}}, with any further "
        "arguments as kwargs: {{name: value}}");
  }
  return {function_name({value["function"], setting.folder}),
          weighted ? Setting{value["weight"], {}}.number(-kMaxWeight, kMaxWeight) : 1,
          has_kwargs ? value["kwargs"].dump() : ""};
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
    for (const auto& [function, weight, kwargs] : rewards) {
      list.push_back({{"function", function}, {"weight", weight}});
      if (!kwargs.empty()) list.back()["kwargs"] = Json::parse(kwargs);
    }
    return list;
  };
  const Schema weighted = schema::record({{"function", schema::text()},
                                          {"weight", schema::number(-kMaxWeight, kMaxWeight)},
                                          {"kwargs", schema::map_of("{}")}});
  return {
      .key = "task.reward",
      .values =
          "`file.py:name`, `package.module:name`, `exact`, `final_number`, `math_verify`, "
          "or a list of "
          "up to 32 of these or of `{function: ..., weight: ..., kwargs: {...}}`",
      .help =
          "These functions score the completions, and several are summed by weight. TRL calls "
          "it `reward_funcs`, and verl `custom_reward_function`.",
      .read = read,
      .write = write,
      .known_as = {"reward_funcs", "custom_reward_function"},
      .structured = true,
      .schema = schema::one_or_list_of(schema::any_of(
          {schema::one_of({"exact", "final_number", "math_verify"}), schema::text(), weighted}))};
}

}  // namespace sluice
