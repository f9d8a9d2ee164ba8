#include "rollout/data_sources.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "runtime/base/errors.h"
#include "runtime/config/schema.h"

namespace sluice {
namespace {

constexpr std::size_t kMaxSources = 64;
constexpr double kLeastWeight = 1e-6;
constexpr std::array<std::pair<const char*, std::string DataSource::*>, 6> kTextFields{
    {{"name", &DataSource::name},
     {"config", &DataSource::config},
     {"split", &DataSource::split},
     {"prompt_field", &DataSource::prompt_field},
     {"answer_field", &DataSource::answer_field},
     {"completion_field", &DataSource::completion_field}}};

void read_field(const std::string& key, const Setting& setting, DataSource& source) {
  const auto* text =
      std::ranges::find_if(kTextFields, [&](const auto& field) { return key == field.first; });
  if (text != kTextFields.end()) {
    source.*text->second = setting.text();
  } else if (key == "path") {
    source.path = path_or_hub_id(setting);
  } else if (key == "weight") {
    source.weight = setting.number(kLeastWeight, kMaxWeight);
  } else if (key == "reward") {
    reward_option(source.reward).read(setting);
  } else {
    throw UserError(
        "a data set has only path, weight, name, reward, config, split, prompt_field, answer_field "
        "and completion_field");
  }
}

DataSource read_source(const Setting& setting) {
  if (!setting.value.is_object()) return {path_or_hub_id(setting)};
  DataSource source;
  for (const auto& item : setting.value.items()) {
    try {
      if (!item.value().is_null()) read_field(item.key(), {item.value(), setting.folder}, source);
    } catch (const UserError& error) {
      throw UserError("{:.60}: {}", item.key(), error.what());
    }
  }
  if (source.path.empty())
    throw UserError("each data set needs a path, as in {{path: math.jsonl, weight: 0.7}}");
  return source;
}

Json json_of(DataSource source) {
  Json json{{"path", source.path}};
  if (source.weight) json["weight"] = *source.weight;
  for (const auto& [key, field] : kTextFields) {
    if (!(source.*field).empty()) json[key] = source.*field;
  }
  if (!source.reward.empty()) json["reward"] = reward_option(source.reward).write();
  return json;
}

Schema source_schema() {
  std::vector<WeightedReward> none;
  std::map<std::string, Schema> fields{{"path", schema::text()},
                                       {"weight", schema::number(kLeastWeight, kMaxWeight)},
                                       {"reward", reward_option(none).schema}};
  for (const auto& [key, field] : kTextFields) fields[key] = schema::text();
  return schema::any_of({schema::text(), schema::record(fields)});
}

}  // namespace

Option data_option(std::string key, DataSources& sources, std::string help) {
  const auto read = [&sources](const Setting& setting) {
    sources.clear();
    for (const Setting& item : setting.items(kMaxSources)) sources.push_back(read_source(item));
  };
  const auto write = [&sources] {
    if (!is_mix(sources)) return sources.empty() ? Json() : Json(sources[0].path);
    Json list = Json::array();
    for (const DataSource& source : sources) list.push_back(json_of(source));
    return list;
  };
  return {
      .key = std::move(key),
      .values = "a path or a hub id, or a [list of up to 64 data sets](data.md#several-data-sets)",
      .help = std::move(help),
      .read = read,
      .write = write,
      .structured = true,
      .schema = schema::one_or_list_of(source_schema())};
}

bool is_mix(const DataSources& sources) {
  return sources.size() > 1 || (sources.size() == 1 && json_of(sources[0]).size() > 1);
}

std::string name_of(const DataSource& source) {
  if (!source.name.empty()) return source.name;
  const std::string last = (fs::path(source.path) / "").parent_path().filename();
  return last.substr(0, last.find('.', 1));
}

std::string describe(const DataSources& sources) {
  if (sources.empty()) return "task.builtin";
  std::vector<std::string> paths;
  for (const DataSource& source : sources) paths.push_back(source.path);
  return fmt::to_string(fmt::join(paths, " + "));
}

void check_sources(const char* key, const DataSources& sources) {
  constexpr std::size_t kLongestName = 100;
  std::set<std::string> names;
  for (const DataSource& source : sources) {
    if (source.name.size() > kLongestName || source.name.find('/') != std::string::npos)
      throw UserError("{}: a name has at most {} characters, and no '/'", key, kLongestName);
    if (!names.insert(name_of(source)).second)
      throw UserError("{}: two data sets are called '{}'. Give each a name", key, name_of(source));
    if (source.weight.has_value() != sources[0].weight.has_value())
      throw UserError("{}: give a weight to every data set, or to none", key);
  }
}

}  // namespace sluice
