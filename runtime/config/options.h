#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runtime/base/clock.h"
#include "runtime/os/files.h"

namespace sluice {

using Json = nlohmann::ordered_json;

using Schema = std::string;  // A JSON Schema's text.

// A value as the user wrote it: every scalar in it is still text, except under a key "kwargs".
struct Setting {
  const Json& value;
  fs::path folder;  // What a relative path in it starts from.

  // These throw UserError.
  [[nodiscard]] std::string text() const;
  [[nodiscard]] double number(double least, double most) const;

  [[nodiscard]] fs::path absolute(const std::string& path) const;  // Expands a leading "~/".
  // A list's values. One value is a list of one, and null a list of none.
  [[nodiscard]] std::vector<Setting> items(std::size_t most) const;
};

// The one declaration of a config key, bound to the field that it sets. Parsing, validation, the
// resolved config, the schema and the reference page all come from it.
struct Option {
  std::string key;
  std::string values;  // What it accepts, for people.
  std::string help;
  std::function<void(const Setting&)> read;  // Throws UserError; the caller adds key and place.
  std::function<Json()> write;
  std::vector<std::string> known_as{};  // Other tools' names for it, which lead here when typed.
  bool required = false;
  std::function<bool()> is_excused{};  // From being required, once every key is read.
  bool structured = false;             // May be a list or a map.
  bool may_change = false;             // On a resume.
  Schema schema{};                     // What it accepts, for editors. See schema.h.
};

// Whether `key` is one of these keys, or in one of these sections.
bool is_among(const std::string& key, std::initializer_list<const char*> keys_or_sections);

// The fields must outlive the set. A field's value at the time of declaring is its default.
class OptionSet {
 public:
  template <class T>
  struct Range {
    T least;
    T most;
  };

  Option& add(Option option) { return options_.emplace_back(std::move(option)); }
  Option& add(std::string key, bool& field, std::string help);
  Option& add(std::string key, std::optional<bool>& field, std::string help);  // Unset is "auto".
  Option& add(std::string key, int& field, Range<int> range, std::string help);
  Option& add(std::string key, double& field, Range<double> range, std::string help);
  Option& add(std::string key, Duration& field, Duration least, std::string help);
  Option& add(std::string key, std::string& field, std::string help);  // Empty is written null.
  // `unset` is the word for no value: "auto" or "null".
  Option& add(std::string key, std::optional<int>& field, Range<int> range, const char* unset,
              std::string help);
  Option& add(std::string key, std::optional<double>& field, Range<double> range, const char* unset,
              std::string help);
  // `resolve` turns the text into what is stored, such as an absolute path.
  Option& add_text(std::string key, std::string& field, std::string values,
                   std::function<std::string(const Setting&)> resolve, std::string help);

  // `names` has one for each of the enum's values, in order.
  template <class Enum>
  Option& add_choice(std::string key, Enum& field, std::vector<std::string> names,
                     std::string help) {
    return add_index(
        std::move(key), [&field] { return static_cast<std::size_t>(field); },
        [&field](std::size_t index) { field = static_cast<Enum>(index); }, std::move(names),
        std::move(help));
  }

  // No value is "auto".
  template <class Enum>
  Option& add_choice(std::string key, std::optional<Enum>& field, std::vector<std::string> names,
                     std::string help) {
    names.insert(names.begin(), "auto");
    return add_index(
        std::move(key), [&field] { return field ? static_cast<std::size_t>(*field) + 1 : 0; },
        [&field](std::size_t index) {
          field = index > 0 ? std::optional(static_cast<Enum>(index - 1)) : std::nullopt;
        },
        std::move(names), std::move(help));
  }

  // A key that people expect and that Sluice refuses, with the reason.
  void refuse(std::string key, std::string reason) {
    refusals_.emplace_back(std::move(key), std::move(reason));
  }

  // Lets a resume change this key, or every key of this section.
  void allow_change(const std::string& key);
  void excuse(const std::string& key, const std::function<bool()>& when);  // From being required.

  [[nodiscard]] const std::vector<Option>& all() const { return options_; }
  [[nodiscard]] const auto& refusals() const { return refusals_; }

 private:
  Option& add(Schema schema, Option option);
  Option& add_index(std::string key, std::function<std::size_t()> get,
                    std::function<void(std::size_t)> set, std::vector<std::string> names,
                    std::string help);

  std::vector<Option> options_;
  std::vector<std::pair<std::string, std::string>> refusals_;
};

// For a setting that names a file, a folder or a hub id: the absolute path, or else the id.
std::string path_or_hub_id(const Setting& setting);
std::string absolute_path(const Setting& setting);
std::string program_name(const Setting& setting);  // A bare name stays, to be looked for on PATH.

Duration read_duration(const Setting& setting, Duration least);  // Throws UserError.
std::string duration_text(Duration duration);  // As a config spells it: "90s", "10m".

}  // namespace sluice
