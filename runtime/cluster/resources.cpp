// Implements resource arithmetic, and the config keys that give CPUs, GPUs, memory and custom
// resources.

#include "runtime/cluster/resources.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <regex>
#include <vector>

#include "runtime/base/errors.h"
#include "runtime/config/schema.h"

namespace sluice {
namespace {

// Amounts are kept as whole ten-thousandths, so that reserving and releasing them is exact.
constexpr double kUnitsInOne = 1e4;
constexpr double kMaxAmount = 1e6;
constexpr double kMaxMemory = 1e14;
constexpr std::array<std::pair<std::string_view, double>, 9> kSizes{{{"TiB", 0x1p40},
                                                                     {"TB", 1e12},
                                                                     {"GiB", 0x1p30},
                                                                     {"GB", 1e9},
                                                                     {"MiB", 0x1p20},
                                                                     {"MB", 1e6},
                                                                     {"KiB", 0x1p10},
                                                                     {"KB", 1e3},
                                                                     {"B", 1}}};
constexpr auto kSizeForms = "a size up to 100TB, such as 500MB or 16GiB";

bool is_built_in(const std::string& name) {
  return name == kCpus || name == kGpus || name == kMemory;
}

double read_amount(const Setting& setting, double most) {
  const double amount = setting.number(0, most);
  if (amount > 0 && amount < 1 / kUnitsInOne) throw UserError("the least amount is 0.0001");
  return amount;
}

std::string exact_size(double bytes) {
  const auto* size = std::ranges::find_if(
      kSizes, [&](const auto& each) { return std::fmod(bytes, each.second) == 0; });
  return fmt::format("{:.0f}{}", bytes / size->second, size->first);
}

void check_resource_name(const std::string& name, const std::string& prefix) {
  static const std::regex form(R"([A-Za-z][\w.-]{0,63})");
  static const std::regex built_in("(cpu|gpu)s?|memory", std::regex::icase);
  if (name.size() > 64 || !std::regex_match(name, form)) {
    throw UserError("'{:.64}' is no name: use up to 64 letters, digits and _.-, from a letter on",
                    name);
  }
  if (!std::regex_match(name, built_in)) return;
  const int initial = std::tolower(name[0]);
  throw UserError("'{}' is not a named resource. Set {}{} instead", name, prefix,
                  std::map<int, const char*>{{'c', kCpus}, {'g', kGpus}, {'m', kMemory}}[initial]);
}

// Returns an option that also accepts "auto", which leaves `field` empty. `read` parses a value,
// and `write` formats it.
Option automatic(std::string key, std::string values, const Schema& form, std::string help,
                 std::optional<double>& field, auto read, auto write) {
  Option option{std::move(key), std::move(values) + ", or auto", std::move(help),
                [&field, read](const Setting& setting) {
                  field.reset();
                  if (!setting.value.is_null() && setting.text() != "auto") field = read(setting);
                },
                [&field, write] { return field ? Json(write(*field)) : Json("auto"); }};
  option.schema = schema::or_unset(form, "auto");
  return option;
}

Option cpus_option(const std::string& prefix, std::optional<double>& cpus, std::string help) {
  return automatic(
      prefix + kCpus, "a number from 0 to 1000000", schema::number(0, kMaxAmount), std::move(help),
      cpus, [](const Setting& setting) { return read_amount(setting, kMaxAmount); },
      std::identity());
}

Option named_option(const std::string& prefix, std::map<std::string, double>& named,
                    std::string help) {
  const auto read = [&named, prefix](const Setting& setting) {
    named.clear();
    if (setting.value.is_null()) return;
    if (!setting.value.is_object()) throw UserError("expected a map, as {{learner_pool: 1}}");
    for (const auto& item : setting.value.items()) {
      check_resource_name(item.key(), prefix);
      named[item.key()] = read_amount({item.value(), {}}, kMaxAmount);
    }
  };
  return {.key = prefix + "resources",
          .values = "a map of names to amounts",
          .help = std::move(help),
          .read = read,
          .write = [&named] { return Json(named); },
          .structured = true,
          .schema = schema::or_unset(schema::map_of(schema::number(0, kMaxAmount)))};
}

}  // namespace

double read_size(const Setting& setting) {
  static const std::regex form(R"((\d{1,15}(?:\.\d{1,9})?) ?([KMGT]i?B|B))");
  const std::string text = setting.text().substr(0, 60);
  std::smatch parts;
  std::regex_match(text, parts, form);
  for (const auto& [unit, bytes] : kSizes) {
    if (parts[2].str() != unit || std::stod(parts[1]) * bytes > kMaxMemory) continue;
    return std::round(std::stod(parts[1]) * bytes);
  }
  throw UserError("expected {}, not '{}'", kSizeForms, text);
}

Resources::Resources(const std::map<std::string, double>& amounts) {
  for (const auto& [name, amount] : amounts) set(name, amount);
}

double Resources::operator[](const std::string& name) const {
  const auto found = units_.find(name);
  return found == units_.end() ? 0 : static_cast<double>(found->second) / kUnitsInOne;
}

void Resources::set(const std::string& name, double amount) {
  units_[name] = std::llround(amount * kUnitsInOne);
  if (units_[name] == 0) units_.erase(name);
}

Resources& Resources::add(const Resources& other, int sign) {
  for (const auto& [name, count] : other.units_) {
    units_[name] += sign * count;
    if (units_[name] == 0) units_.erase(name);
  }
  return *this;
}

std::optional<std::string> Resources::lacks(const Resources& needed) const {
  std::optional<std::string> lacking;
  for (const auto& [name, count] : needed.units_) {
    if (const auto own = units_.find(name); own != units_.end() && own->second >= count) continue;
    if (!lacking || is_built_in(*lacking)) lacking = name;
  }
  return lacking;
}

std::map<std::string, double> Resources::all() const {
  std::map<std::string, double> amounts;
  for (const auto& [name, count] : units_) amounts[name] = (*this)[name];
  return amounts;
}

std::map<std::string, double> Resources::named() const {
  std::map<std::string, double> amounts = all();
  std::erase_if(amounts, [](const auto& entry) { return is_built_in(entry.first); });
  return amounts;
}

std::string Resources::text() const {
  std::vector<std::string> parts;
  for (const auto& [name, amount] : all()) parts.push_back(name + "=" + amount_text(name, amount));
  return parts.empty() ? "nothing" : fmt::to_string(fmt::join(parts, ", "));
}

std::string amount_text(const std::string& name, double amount) {
  return name == kMemory ? fmt::format("{:.4g}GB", amount / 1e9) : fmt::format("{}", amount);
}

void ResourceOptions::declare_needs(OptionSet& options, const std::string& prefix,
                                    std::string gpus_help) {
  options.add(cpus_option(
      prefix, cpus,
      "Each actor of this kind reserves this many CPUs on its host. `auto` is 1, unless Sluice "
      "[sizes a Slurm node](clusters.md#slurm-ray-and-the-autoscaler) for the actor."));
  options.add(prefix + kGpus, gpus, {0, 1}, "auto", std::move(gpus_help));
  options.add(automatic(
      prefix + kMemory, kSizeForms, schema::text(),
      "Each actor of this kind reserves this much memory on its host. `auto` reserves none, unless "
      "Sluice [sizes a Slurm node](clusters.md#slurm-ray-and-the-autoscaler) for the actor.",
      memory, read_size, exact_size));
  options.add(named_option(
      prefix, named,
      "Each actor of this kind reserves these custom resources on its host. A small amount, such "
      "as 0.001, works as a label that picks the hosts with that resource."));
}

void ResourceOptions::declare_offer(OptionSet& options, const std::string& prefix) {
  options.add(cpus_option(prefix, cpus,
                          "The launcher's machine offers this many CPUs to actors. `auto` is all "
                          "that it has, or none with Slurm or Ray."));
  const auto read_count = [](const Setting& setting) -> double {
    return setting.whole_number(0, 1024);
  };
  options.add(automatic(prefix + kGpus, "a whole number from 0 to 1024",
                        schema::whole_number(0, 1024),
                        "The launcher's machine offers this many GPUs to actors. `auto` is all "
                        "that it has, or none with Slurm or Ray.",
                        gpus, read_count, std::identity()));
  options.add(automatic(
      prefix + kMemory, kSizeForms, schema::text(),
      "The launcher's machine offers this much memory to actors. `auto` is all that it has.",
      memory, read_size, exact_size));
  options.add(named_option(prefix, named,
                           "The launcher's machine offers these custom resources to actors."));
}

Resources ResourceOptions::amounts() const {
  Resources amounts(named);
  amounts.set(kCpus, cpus.value_or(0));
  amounts.set(kGpus, gpus.value_or(0));
  amounts.set(kMemory, memory.value_or(0));
  return amounts;
}

}  // namespace sluice
