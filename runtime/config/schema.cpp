// Builds the JSON Schema of a config, with which editors check and complete its keys.

#include "runtime/config/schema.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

namespace sluice::schema {
namespace {

Json section(const Json& type) {
  return {{"type", type}, {"additionalProperties", false}, {"properties", Json::object()}};
}

}  // namespace

Schema flag() { return R"({"type": "boolean"})"; }

Schema number(double least, double most) {
  return fmt::format(R"({{"type": "number", "minimum": {}, "maximum": {}}})", least, most);
}

Schema whole_number(int least, int most) {
  return fmt::format(R"({{"type": "integer", "minimum": {}, "maximum": {}}})", least, most);
}

Schema text() { return R"({"type": ["string", "number", "boolean"]})"; }

Schema duration() { return R"({"type": "string", "pattern": "^[0-9.e+-]+(ms|s|m|h)$"})"; }

Schema one_of(const std::vector<std::string>& words) {
  Json values = Json::array();
  for (const std::string& word : words) {
    values.push_back(word);
    if (word == "true" || word == "false") values.push_back(word == "true");
  }
  return Json{{"enum", values}}.dump();
}

Schema any_of(std::initializer_list<Schema> forms) {
  return fmt::format(R"({{"anyOf": [{}]}})", fmt::join(forms.begin(), forms.end(), ", "));
}

Schema or_unset(const Schema& form, const std::string& unset) {
  const Schema null = R"({"type": "null"})";
  return unset == "null" ? any_of({form, null}) : any_of({form, one_of({unset}), null});
}

Schema one_or_list_of(const Schema& item) {
  return or_unset(any_of({item, fmt::format(R"({{"type": "array", "items": {}}})", item)}));
}

Schema map_of(const Schema& value) {
  return fmt::format(R"({{"type": "object", "additionalProperties": {}}})", value);
}

Schema record(const std::map<std::string, Schema>& fields) {
  Json whole = section("object");
  for (const auto& [name, form] : fields) whole["properties"][name] = Json::parse(form);
  return whole.dump();
}

// A key may also be written in dotted form, as `train.lr`. A pattern property allows that form
// without making editors suggest it.
Schema of(const OptionSet& options) {
  Json root = section("object");
  for (const Option& option : options.all()) {
    Json entry = Json::parse(option.schema);
    entry["description"] =
        option.help + (option.help.empty() ? "" : " ") + "Takes " + option.values + ".";
    if (const Json usual = option.write(); !option.required && !usual.empty())
      entry["default"] = usual;
    const std::size_t dot = option.key.find('.');
    if (dot == std::string::npos) {
      root["properties"][option.key] = entry;
      continue;
    }
    const std::string name = option.key.substr(0, dot);
    const std::string key = option.key.substr(dot + 1);
    root["properties"].emplace(name, section(Json::array({"object", "null"})));
    root["properties"][name]["properties"][key] = entry;
    root["patternProperties"][fmt::format(R"(^{}\.{}$)", name, key)]["$ref"] =
        fmt::format("#/properties/{}/properties/{}", name, key);
  }
  return root.dump();
}

}  // namespace sluice::schema
