#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "runtime/base/clock.h"
#include "runtime/os/files.h"

namespace sluice {

using Json = nlohmann::ordered_json;

using Schema = std::string;  // The text of a JSON Schema.

// A config value as the user wrote it. Every scalar is still text, except under a "kwargs" key.
struct Setting {
  const Json& value;
  fs::path folder;  // The folder against which a relative path is resolved.

  // These accessors throw UserError if the value does not have the requested form.
  [[nodiscard]] std::string text() const;
  [[nodiscard]] double number(double least, double most) const;
  [[nodiscard]] int whole_number(int least, int most) const;

  [[nodiscard]] fs::path absolute(const std::string& path) const;  // Expands a leading "~/".
  // Returns the items of a list. A single value counts as a list of one, and null as an empty list.
  [[nodiscard]] std::vector<Setting> items(std::size_t most) const;
};

// The one declaration of a config key, bound to the field that it sets. Parsing, validation, the
// resolved config, the schema and the reference page all come from it.
struct Option {
  std::string key;
  std::string values;  // A description of the accepted values, for people.
  std::string help;
  // Parses a value into the field. It throws UserError, to which the caller adds the key and the
  // location.
  std::function<void(const Setting&)> read;
  std::function<Json()> write;
  bool required = false;
  // Waives `required` if it returns true. It is called after every key has been read.
  std::function<bool()> is_excused{};
  bool structured = false;  // Whether the value may be a list or a map.
  bool may_change = false;  // Whether a resume may change the value.
  Schema schema{};          // The accepted values, for editors. See schema.h.
};

// Keys of other tools, with what to tell a user who sets one of them.
struct ForeignKeys {
  // Shell patterns, apart by spaces. One matches a key if it matches some of its consecutive parts,
  // so "rollout.n" matches "actor_rollout_ref.rollout.n".
  const char* patterns;
  const char* key;  // The option that takes their place. If it is empty, they are not supported.
  const char* note = "";
};

// Returns whether `key` is one of the listed keys, or lies in one of the listed sections.
bool is_among(const std::string& key, std::initializer_list<const char*> keys_or_sections);

// The declared options of a config. The bound fields must outlive the set. A field's value at the
// time of its declaration is its default.
class OptionSet {
 public:
  template <class T>
  struct Range {
    T least;
    T most;
  };

  Option& add(Option option) { return options_.emplace_back(std::move(option)); }
  Option& add(std::string key, bool& field, std::string help);
  // An empty optional is spelled "auto".
  Option& add(std::string key, std::optional<bool>& field, std::string help);
  Option& add(std::string key, int& field, Range<int> range, std::string help);
  Option& add(std::string key, double& field, Range<double> range, std::string help);
  Option& add(std::string key, Duration& field, Duration least, std::string help);
  // An empty string is written as null.
  Option& add(std::string key, std::string& field, std::string help);
  // `unset` is the word for no value: "auto" or "null".
  Option& add(std::string key, std::optional<int>& field, Range<int> range, const char* unset,
              std::string help);
  Option& add(std::string key, std::optional<double>& field, Range<double> range, const char* unset,
              std::string help);
  // `resolve` turns the text into what is stored, such as an absolute path.
  Option& add_text(std::string key, std::string& field, std::string values,
                   std::function<std::string(const Setting&)> resolve, std::string help);

  // `names` has a name for each enumerator, in order.
  template <class Enum>
  Option& add_choice(std::string key, Enum& field, std::vector<std::string> names,
                     std::string help) {
    return add_index(
        std::move(key), [&field] { return static_cast<std::size_t>(field); },
        [&field](std::size_t index) { field = static_cast<Enum>(index); }, std::move(names),
        std::move(help));
  }

  // An empty optional is spelled "auto".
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

  // The list must outlive the set. Of the entries that match a key, the first counts.
  void set_foreign_keys(std::span<const ForeignKeys> keys) { foreign_keys_ = keys; }

  // Lets a resume change this key, or every key of this section.
  void allow_change(const std::string& key);
  // Makes a required key optional whenever `when` returns true.
  void optional_when(const std::string& key, const std::function<bool()>& when);

  [[nodiscard]] const std::vector<Option>& all() const { return options_; }
  [[nodiscard]] std::span<const ForeignKeys> foreign_keys() const { return foreign_keys_; }

 private:
  Option& add(Schema schema, Option option);
  Option& add_index(std::string key, std::function<std::size_t()> get,
                    std::function<void(std::size_t)> set, std::vector<std::string> names,
                    std::string help);

  std::vector<Option> options_;
  std::span<const ForeignKeys> foreign_keys_;
};

// Resolves a setting that names a file, a folder or a Hugging Face Hub id. Returns the absolute
// path, or else the id.
std::string path_or_hub_id(const Setting& setting);
std::string absolute_path(const Setting& setting);
// Makes a program's path absolute. A bare name is kept, to be looked up on PATH.
std::string program_name(const Setting& setting);

Duration read_duration(const Setting& setting, Duration least);  // Throws UserError.
std::string duration_text(Duration duration);  // Formats a time as a config does: "90s", "10m".

}  // namespace sluice
