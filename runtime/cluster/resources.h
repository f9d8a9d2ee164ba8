#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "runtime/config/options.h"
#include "runtime/wire/fields.h"

namespace sluice {

// These are the built-in resources. Any other name is a custom resource that the user defines.
inline constexpr auto kCpus = "cpus";
inline constexpr auto kGpus = "gpus";
inline constexpr auto kMemory = "memory";  // Memory is counted in bytes.

// The amounts of resources that a host has or an actor needs, by name. Amounts are kept in
// ten-thousandths, so that fractions add up exactly.
class Resources {
 public:
  Resources() = default;
  explicit Resources(const std::map<std::string, double>& amounts);

  // Returns 0 for an absent resource.
  [[nodiscard]] double operator[](const std::string& name) const;
  void set(const std::string& name, double amount);
  Resources& operator+=(const Resources& other) { return add(other, +1); }
  Resources& operator-=(const Resources& other) { return add(other, -1); }

  // Returns a resource of which `needed` has more than this object, if any. A custom resource is
  // reported in preference to a built-in resource.
  [[nodiscard]] std::optional<std::string> lacks(const Resources& needed) const;
  [[nodiscard]] std::map<std::string, double> all() const;
  [[nodiscard]] std::map<std::string, double> named() const;  // Returns only the custom resources.
  [[nodiscard]] std::string text() const;  // Formats the amounts as "cpus=1, memory=2GB, pool=0.5".

  WIRE_FIELDS(units_);

 private:
  Resources& add(const Resources& other, int sign);

  std::map<std::string, std::int64_t> units_;
};

std::string amount_text(const std::string& name, double amount);
double read_size(const Setting& setting);  // Returns the bytes in "16GiB". Throws UserError.

// The resources that an actor needs or a host offers, as a config or a command line gives them.
struct ResourceOptions {
  std::optional<double> cpus;
  std::optional<double> gpus;
  std::optional<double> memory;
  std::map<std::string, double> named;

  // Both functions declare their keys under `prefix`: "rollout." gives rollout.cpus and so on.
  void declare_needs(OptionSet& options, const std::string& prefix, std::string gpus_help);
  void declare_offer(OptionSet& options, const std::string& prefix);
  [[nodiscard]] Resources amounts() const;
};

}  // namespace sluice
