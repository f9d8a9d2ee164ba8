// Implements the parsing, validation and writing of each type of config value.

#include "runtime/config/options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "runtime/base/errors.h"
#include "runtime/config/schema.h"
#include "runtime/os/text.h"

namespace sluice {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMaxTextBytes = 64 << 10;
constexpr Duration kMaxDuration = 1000h;
constexpr std::array<std::pair<std::string_view, Duration>, 4> kUnits{
    {{"h", 1h}, {"m", 1min}, {"s", 1s}, {"ms", 1ms}}};

std::optional<double> parse_number(std::string_view text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || !std::isfinite(number)) return std::nullopt;
  return number;
}

[[noreturn]] void reject(const Setting& setting, const std::string& expected) {
  throw UserError("expected {}, not '{:.60}'", expected, setting.text());
}

std::string whole_numbers(OptionSet::Range<int> range) {
  if (range.least == range.most) return std::to_string(range.least);
  return fmt::format("a whole number from {} to {}", range.least, range.most);
}

std::string numbers(double least, double most) {
  return fmt::format("a number from {} to {}", least, most);
}

bool read_flag(const Setting& setting, const char* expected = "true or false") {
  std::string word = setting.text();
  std::ranges::transform(word, word.begin(), [](unsigned char c) { return std::tolower(c); });
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  reject(setting, expected);
}

template <class Value>
Json written(const std::optional<Value>& field, std::string_view unset) {
  if (field) return *field;
  return unset == "null" ? Json() : Json(unset);
}

std::string durations(Duration least) {
  return fmt::format("a time from {} to {} in ms, s, m or h", duration_text(least),
                     duration_text(kMaxDuration));
}

}  // namespace

Duration read_duration(const Setting& setting, Duration least) {
  const std::string text = setting.text();
  for (const auto& [name, unit] : kUnits) {
    if (!text.ends_with(name)) continue;
    const auto count = parse_number(std::string_view(text).substr(0, text.size() - name.size()));
    if (count && *count * unit >= least && *count * unit <= kMaxDuration) {
      return std::chrono::round<std::chrono::milliseconds>(*count * unit);
    }
  }
  reject(setting, durations(least));
}

std::string Setting::text() const {
  if (value.is_null()) throw UserError("it has no value");
  if (!value.is_string()) throw UserError("expected one value, not a list or a map");
  if (value.get_ref<const std::string&>().size() > kMaxTextBytes) {
    throw UserError("it is over the limit of {} KiB", kMaxTextBytes >> 10U);
  }
  return value.get<std::string>();
}

double Setting::number(double least, double most) const {
  const auto number = parse_number(text());
  if (!number || *number < least || *number > most) reject(*this, numbers(least, most));
  return *number;
}

int Setting::whole_number(int least, int most) const {
  const auto number = parse_number(text());
  if (!number || *number != std::floor(*number) || *number < least || *number > most)
    reject(*this, whole_numbers({least, most}));
  return static_cast<int>(*number);
}

fs::path Setting::absolute(const std::string& path) const {
  const char* home = std::getenv("HOME");
  if (path.starts_with("~/") && home != nullptr) return in_utf8(fs::path(home) / path.substr(2));
  // The last component is not resolved, because a virtual environment's python is a symlink that
  // must be kept.
  const fs::path whole = fs::absolute(folder / path);
  std::error_code unreadable;
  const fs::path parent = fs::weakly_canonical(whole.parent_path(), unreadable);
  return in_utf8(unreadable ? whole : (parent / whole.filename()).lexically_normal());
}

std::vector<Setting> Setting::items(std::size_t most) const {
  if (value.is_null()) return {};
  if (!value.is_array()) return {*this};
  if (value.size() > most) throw UserError("the list is over the limit of {}", most);
  std::vector<Setting> items;
  for (const Json& item : value) items.push_back({item, folder});
  return items;
}

bool is_among(const std::string& key, std::initializer_list<const char*> keys_or_sections) {
  return std::ranges::any_of(keys_or_sections, [&](const std::string& each) {
    return (key + ".").starts_with(each + ".");
  });
}

std::string path_or_hub_id(const Setting& setting) {
  std::string text = setting.text();
  const fs::path path = setting.absolute(text);
  const bool like_an_id = std::ranges::count(text, '/') == 1 && text.find_first_of("./~") != 0;
  std::error_code unreadable;
  return like_an_id && !fs::exists(path, unreadable) ? text : path.string();
}

std::string absolute_path(const Setting& setting) { return setting.absolute(setting.text()); }

std::string program_name(const Setting& setting) {
  return setting.text().find('/') == std::string::npos ? setting.text() : absolute_path(setting);
}

std::string duration_text(Duration duration) {
  for (const auto& [name, unit] : kUnits) {
    if (duration % unit == Duration{}) return fmt::format("{}{}", duration / unit, name);
  }
  return fmt::format("{}s", in_seconds(duration));
}

Option& OptionSet::add(Schema schema, Option option) {
  option.schema = std::move(schema);
  return add(std::move(option));
}

Option& OptionSet::add(std::string key, bool& field, std::string help) {
  return add(schema::flag(), {std::move(key), "true or false", std::move(help),
                              [&field](const Setting& setting) { field = read_flag(setting); },
                              [&field] { return Json(field); }});
}

Option& OptionSet::add(std::string key, std::optional<bool>& field, std::string help) {
  static constexpr auto kValues = "true, false or auto";
  const auto read = [&field](const Setting& setting) {
    if (setting.value.is_null() || setting.text() == "auto") return field.reset();
    field = read_flag(setting, kValues);
  };
  return add(schema::or_unset(schema::flag(), "auto"),
             {std::move(key), kValues, std::move(help), read,
              [&field] { return written(field, "auto"); }});
}

Option& OptionSet::add(std::string key, int& field, Range<int> range, std::string help) {
  return add(schema::whole_number(range.least, range.most),
             {std::move(key), whole_numbers(range), std::move(help),
              [&field, range](const Setting& setting) {
                field = setting.whole_number(range.least, range.most);
              },
              [&field] { return Json(field); }});
}

Option& OptionSet::add(std::string key, double& field, Range<double> range, std::string help) {
  return add(
      schema::number(range.least, range.most),
      {std::move(key), numbers(range.least, range.most), std::move(help),
       [&field, range](const Setting& setting) { field = setting.number(range.least, range.most); },
       [&field] { return Json(field); }});
}

Option& OptionSet::add(std::string key, Duration& field, Duration least, std::string help) {
  return add(schema::duration(),
             {std::move(key), durations(least), std::move(help),
              [&field, least](const Setting& setting) { field = read_duration(setting, least); },
              [&field] { return Json(duration_text(field)); }});
}

Option& OptionSet::add(std::string key, std::string& field, std::string help) {
  return add_text(std::move(key), field, "text", &Setting::text, std::move(help));
}

Option& OptionSet::add(std::string key, std::optional<int>& field, Range<int> range,
                       const char* unset, std::string help) {
  const auto read = [&field, range, unset](const Setting& setting) {
    if (setting.value.is_null() || setting.text() == unset) return field.reset();
    field = setting.whole_number(range.least, range.most);
  };
  return add(schema::or_unset(schema::whole_number(range.least, range.most), unset),
             {std::move(key), fmt::format("{}, or {}", whole_numbers(range), unset),
              std::move(help), read, [&field, unset] { return written(field, unset); }});
}

Option& OptionSet::add(std::string key, std::optional<double>& field, Range<double> range,
                       const char* unset, std::string help) {
  const auto read = [&field, range, unset, help](const Setting& setting) {
    if (setting.value.is_null() || setting.text() == unset) return field.reset();
    try {
      field = setting.number(range.least, range.most);
    } catch (const UserError& error) {
      throw UserError("{}. {}", error.what(), help);
    }
  };
  return add(schema::or_unset(schema::number(range.least, range.most), unset),
             {std::move(key), fmt::format("{}, or {}", numbers(range.least, range.most), unset),
              std::move(help), read, [&field, unset] { return written(field, unset); }});
}

// A text option may be left blank only if its default is blank.
Option& OptionSet::add_text(std::string key, std::string& field, std::string values,
                            std::function<std::string(const Setting&)> resolve, std::string help) {
  const auto read = [&field, resolve = std::move(resolve),
                     optional = field.empty()](const Setting& setting) {
    const bool blank = setting.value.is_null() || setting.text().empty();
    if (blank && !optional) throw UserError("it has no value");
    field = blank ? "" : resolve(setting);
  };
  return add(field.empty() ? schema::or_unset(schema::text()) : schema::text(),
             {std::move(key), std::move(values), std::move(help), read,
              [&field] { return field.empty() ? Json() : Json(field); }});
}

void OptionSet::allow_change(const std::string& key) {
  for (Option& option : options_) option.may_change |= is_among(option.key, {key.c_str()});
}

void OptionSet::optional_when(const std::string& key, const std::function<bool()>& when) {
  std::ranges::find(options_, key, &Option::key)->is_excused = when;
}

Option& OptionSet::add_index(std::string key, std::function<std::size_t()> get,
                             std::function<void(std::size_t)> set, std::vector<std::string> names,
                             std::string help) {
  const std::string values =
      fmt::format("{}{}", names.size() > 1 ? "one of " : "", fmt::join(names, ", "));
  const auto read = [names, values, set = std::move(set)](const Setting& setting) {
    const auto found = std::ranges::find(names, setting.text());
    if (found == names.end()) reject(setting, values);
    set(found - names.begin());
  };
  const Schema words = schema::one_of(names);
  return add(words,
             {std::move(key), values, std::move(help), read,
              [names = std::move(names), get = std::move(get)] { return Json(names[get()]); }});
}

}  // namespace sluice
