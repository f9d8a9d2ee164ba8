// Writes a set of options as JSON, as YAML, or as the reference table of config keys.

#include "runtime/config/config_writer.h"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace sluice {
namespace {

// YAML 1.1 readers take "1e-06" for text, whereas every reader takes "1.0e-06" for a number.
std::string number_text(const Json& value) {
  std::string text = value.dump();
  const std::size_t exponent = text.find('e');
  if (exponent != std::string::npos && text.find('.') == std::string::npos) {
    text.insert(exponent, ".0");
  }
  return text;
}

void emit(YAML::Emitter& out, const Json& value) {
  if (value.is_object()) {
    out << (value.empty() ? YAML::Flow : YAML::Block) << YAML::BeginMap;
    for (const auto& item : value.items()) emit(out << item.key(), item.value());
    out << YAML::EndMap;
  } else if (value.is_array()) {
    out << (value.empty() ? YAML::Flow : YAML::Block) << YAML::BeginSeq;
    for (const Json& item : value) emit(out, item);
    out << YAML::EndSeq;
  } else if (value.is_string()) {
    out << YAML::DoubleQuoted << value.get<std::string>();
  } else if (value.is_null()) {
    out << YAML::Null;
  } else {
    out << (value.is_number() ? number_text(value) : value.dump());
  }
}

std::string default_text(const Option& option) {
  const Json value = option.write();
  if (option.required) return "required";
  if (value.empty()) return "none";
  return fmt::format("`{}`", setting_text(value));
}

}  // namespace

Json to_json(const OptionSet& options) {
  Json result = Json::object();
  for (const Option& option : options.all()) {
    std::string pointer = "/" + option.key;
    std::ranges::replace(pointer, '.', '/');
    result[Json::json_pointer(pointer)] = option.write();
  }
  return result;
}

std::string setting_text(const Json& value) {
  if (value.empty()) return "";
  return value.is_string() ? value.get<std::string>() : value.dump();
}

SettingTexts to_texts(const OptionSet& options) {
  SettingTexts texts;
  for (const Option& option : options.all()) texts[option.key] = setting_text(option.write());
  return texts;
}

std::string to_yaml(const OptionSet& options) {
  YAML::Emitter out;
  emit(out, to_json(options));
  return std::string(out.c_str()) + "\n";
}

std::string to_reference(const OptionSet& options) {
  std::string table =
      "| Key | Default | Values | On resume | Meaning |\n| --- | --- | --- | --- | --- |";
  for (const Option& option : options.all()) {
    table += fmt::format("\n| `{}` | {} | {} | {} | {} |", option.key, default_text(option),
                         option.values, option.may_change ? "free" : "fixed", option.help);
  }
  return table;
}

}  // namespace sluice
