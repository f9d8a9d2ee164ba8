// Implements the parsing of YAML and of overrides, with errors that name the file, the line and the
// key.

#include "runtime/config/config_reader.h"

#include <fmt/ranges.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "runtime/base/errors.h"
#include "runtime/config/spelling.h"

namespace sluice {
namespace {

// The limit is needed because YAML aliases can make a small file enormous, or endless.
constexpr int kMaxValueNodes = 1000;
constexpr std::size_t kMaxUnknownKeys = 300;
constexpr int kMaxForeignDepth = 6;

// Converts a scalar to the type that YAML gives it. A quoted scalar is always text.
Json typed(const YAML::Node& scalar) {
  if (scalar.Tag() == "!") return scalar.Scalar();
  if (std::int64_t whole = 0; YAML::convert<std::int64_t>::decode(scalar, whole)) return whole;
  if (double number = 0; YAML::convert<double>::decode(scalar, number)) {
    if (!std::isfinite(number)) throw UserError("{} is not a finite number", scalar.Scalar());
    return number;
  }
  bool flag = false;
  const bool is_flag = scalar.Scalar().size() > 1 && YAML::convert<bool>::decode(scalar, flag);
  return is_flag ? Json(flag) : Json(scalar.Scalar());
}

// Scalars stay text, so that each option can parse its own type. Scalars under a "kwargs" key get
// YAML's types, because they go to a user's function, whose types no option knows.
Json to_json(const YAML::Node& node, int& nodes_left, bool is_typed = false) {
  if (--nodes_left < 0) throw UserError("it has over {} parts", kMaxValueNodes);
  if (node.IsScalar()) return is_typed ? typed(node) : Json(node.Scalar());
  if (node.IsNull()) return {};
  Json result = node.IsSequence() ? Json::array() : Json::object();
  for (const auto& item : node) {
    if (node.IsSequence()) {
      result.push_back(to_json(item, nodes_left, is_typed));
    } else if (result.contains(item.first.Scalar())) {
      throw UserError("it has '{}' twice", item.first.Scalar());
    } else {
      result[item.first.Scalar()] =
          to_json(item.second, nodes_left, is_typed || item.first.Scalar() == "kwargs");
    }
  }
  return result;
}

class Reader {
 public:
  explicit Reader(const OptionSet& options) : options_(options) {}

  void read_yaml(const fs::path& file, std::string text) {
    // YAML treats a lone CR as a line break, but yaml-cpp does not.
    if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
    std::vector<YAML::Node> documents;
    try {
      documents = YAML::LoadAll(text);
    } catch (const YAML::Exception& error) {
      throw UserError("{}:{}: not valid YAML: {}. Check quotes, colons and indentation (no tabs)",
                      file.string(), error.mark.line + 1, error.msg);
    }
    std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
    if (documents.empty()) throw UserError("{} is empty", file.string());
    if (documents.size() > 1 || !documents[0].IsMap()) {
      throw UserError("{} must be one YAML document of 'key: value' lines", file.string());
    }
    read_section(documents[0], "", file);
  }

  void read_override(const std::string& text) {
    const std::string place = fmt::format("override '{:.80}'", text);
    const std::size_t equals = text.find('=');
    if (equals == std::string::npos) throw UserError("{}: expected key=value", place);
    const Option* option = find(text.substr(0, equals), place);
    if (option == nullptr) return;
    const std::string value = text.substr(equals + 1);
    try {
      // Only a value that may be a list or a map is parsed as YAML, so that text with a colon stays
      // text.
      const bool yaml = value == "null" || (option->structured && value.find_first_of("[{") == 0);
      set(*option, yaml ? YAML::Load(value) : YAML::Node(value), fs::current_path(), place);
    } catch (const YAML::Exception& error) {
      throw UserError("{}: not valid YAML: {}", place, error.msg);
    }
  }

  // Unknown keys are reported together, since a config from another tool has many.
  void check_keys() const {
    if (!unknown_.empty()) throw UserError("{}", fmt::join(unknown_, "\n"));
  }

  void check_required(const fs::path& file) const {
    for (const Option& option : options_.all()) {
      if (option.is_excused && option.is_excused()) continue;
      if (option.required && (!places_.contains(option.key) || option.write().is_null())) {
        throw UserError("{}: {} is required. {}", file.string(), option.key, option.help);
      }
    }
  }

 private:
  void read_section(const YAML::Node& section, const std::string& prefix, const fs::path& file) {
    for (const auto& entry : section) {
      const std::string key = prefix + entry.first.Scalar();
      const std::string place = fmt::format("{}:{}", file.string(), entry.first.Mark().line + 1);
      // A misspelt section is entered too, since its keys reveal which section was meant.
      const bool has_keys = entry.second.IsMap() && entry.second.size() > 0;
      const bool is_blank = entry.second.IsNull() || (entry.second.IsMap() && !has_keys);
      if ((has_keys && may_be_section(key)) || (is_blank && is_section(key))) {
        read_section(entry.second, key + ".", file);
        continue;
      }
      const Option* option = find(key, place);
      if (option == nullptr) continue;
      if (places_.contains(key)) {
        throw UserError("{}: {} is set already, at {}", place, key, places_[key]);
      }
      set(*option, entry.second, fs::absolute(file).parent_path(), place);
    }
  }

  void set(const Option& option, const YAML::Node& node, const fs::path& folder,
           const std::string& place) {
    try {
      int nodes_left = kMaxValueNodes;
      const Json value = to_json(node, nodes_left);
      static_cast<void>(value.dump());  // dump() throws unless the text is UTF-8.
      option.read({value, folder});
    } catch (const UserError& error) {
      throw UserError("{}: {}: {}", place, option.key, error.what());
    } catch (const Json::type_error&) {
      throw UserError("{}: {}: the text is not UTF-8; save it as UTF-8", place, option.key);
    }
    places_[option.key] = place;
  }

  // Our own sections hold only keys, whereas another tool's may hold further sections.
  [[nodiscard]] bool may_be_section(const std::string& key) const {
    const auto depth = std::ranges::count(key, '.');
    return depth == 0 || (depth < kMaxForeignDepth && !is_section(key.substr(0, key.find('.'))));
  }

  [[nodiscard]] bool is_section(const std::string& key) const {
    return first_in(key) != options_.all().end();
  }

  [[nodiscard]] std::vector<Option>::const_iterator first_in(const std::string& section) const {
    return std::ranges::find_if(options_.all(), [&](const Option& option) {
      return option.key.starts_with(section + ".");
    });
  }

  // Returns null for an unknown key, which check_keys reports.
  const Option* find(const std::string& key, const std::string& place) {
    for (const Option& option : options_.all()) {
      if (option.key == key) return &option;
      if (option.structured && key.starts_with(option.key + ".")) {
        throw UserError("{}: {} is one setting. Give all of it, as '{}={{name: ...}}'", place,
                        option.key, option.key);
      }
    }
    unknown_.push_back(is_section(key)
                           ? fmt::format("{}: {} is a section; set a key in it, such as {}", place,
                                         key, first_in(key)->key)
                           : fmt::format("{}: {}", place, explain_unknown_key(key, options_)));
    if (unknown_.size() == kMaxUnknownKeys) check_keys();
    return nullptr;
  }

  const OptionSet& options_;
  std::map<std::string, std::string> places_;  // The location at which each key was set.
  std::vector<std::string> unknown_;           // An error for each unknown key.
};

}  // namespace

void read_config(const OptionSet& options, const fs::path& file, const std::string& text,
                 const std::vector<std::string>& overrides) {
  Reader reader(options);
  reader.read_yaml(file, text);
  for (const std::string& setting : overrides) reader.read_override(setting);
  reader.check_keys();
  reader.check_required(file);
}

void read_overrides(const OptionSet& options, const std::vector<std::string>& overrides) {
  Reader reader(options);
  for (const std::string& text : overrides) reader.read_override(text);
  reader.check_keys();
}

}  // namespace sluice
