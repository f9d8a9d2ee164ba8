#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "runtime/config/options.h"
#include "runtime/wire/fields.h"

namespace sluice {

// Every other name is a resource of the user's own.
inline constexpr auto kCpus = "cpus";
inline constexpr auto kGpus = "gpus";
inline constexpr auto kMemory = "memory";  // In bytes.

// Amounts by name. They are kept in ten-thousandths, so that fractions add up exactly.
class Resources {
 public:
  Resources() = default;
  explicit Resources(const std::map<std::string, double>& amounts);

  [[nodiscard]] double operator[](const std::string& name) const;  // 0 if it has none.
  void set(const std::string& name, double amount);
  Resources& operator+=(const Resources& other) { return add(other, +1); }
  Resources& operator-=(const Resources& other) { return add(other, -1); }

  // The name of one of which `needed` has more, if any. The user's own come first.
  [[nodiscard]] std::optional<std::string> lacks(const Resources& needed) const;
  [[nodiscard]] std::map<std::string, double> all() const;
  [[nodiscard]] std::map<std::string, double> named() const;  // The user's own.
  [[nodiscard]] std::string text() const;                     // "cpus=1, memory=2GiB, pool=0.5"

  WIRE_FIELDS(units_);

 private:
  Resources& add(const Resources& other, int sign);

  std::map<std::string, std::int64_t> units_;
};

std::string amount_text(const std::string& name, double amount);

// What a config or a command line says that an actor needs, or that a host has.
struct ResourceOptions {
  std::optional<double> cpus;
  std::optional<double> gpus;
  std::optional<double> memory;
  std::map<std::string, double> named;

  // Under `prefix`: "rollout." gives rollout.cpus and so on.
  void declare_needs(OptionSet& options, const std::string& prefix, std::string gpus_help);
  void declare_offer(OptionSet& options, const std::string& prefix);
  [[nodiscard]] Resources amounts() const;
};

}  // namespace sluice
