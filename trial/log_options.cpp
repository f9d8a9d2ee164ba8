// Declares and validates the `log.*` config keys.

#include "trial/log_options.h"

#include <regex>
#include <sstream>

#include "runtime/base/errors.h"
#include "runtime/network/interfaces.h"

namespace sluice {
namespace {

std::string wandb_project(const Setting& setting) {
  static const std::regex form(R"(([^/\\#?%:]{1,128}/)?[^/\\#?%:]{1,128})");
  static const std::regex flag("true|false|yes|no|on|off", std::regex::icase);
  std::string text = setting.text();
  if (text.size() < 300 && std::regex_match(text, form) && !std::regex_match(text, flag))
    return text;
  throw UserError("expected a project's name, ENTITY/PROJECT, or null for none, not '{:.60}'",
                  text);
}

std::string endpoint_address(const Setting& setting) {
  std::string text = setting.text();
  if (text.find_first_not_of("0123456789") == std::string::npos) text.insert(0, "127.0.0.1:");
  try {
    if (text.find(':') != std::string::npos && split_address(text).port >= 0) return text;
  } catch (const UserError&) {  // NOLINT(bugprone-empty-catch)
    // The error below lists all the accepted forms, which this error would not.
  }
  throw UserError("expected a port up to 65535, HOST:PORT, or null for none, not '{:.60}'",
                  setting.text());
}

}  // namespace

void LogOptions::declare(OptionSet& options) {
  options.add("log.tensorboard", tensorboard,
              "If true, Sluice writes event files for [TensorBoard](watching.md).");
  options.add_text("log.wandb", wandb, "PROJECT or ENTITY/PROJECT", wandb_project,
                   "If set, the curves go to this Weights & Biases project.");
  options.add_text("log.prometheus", prometheus, "PORT or HOST:PORT", endpoint_address,
                   "If set, Sluice serves `/metrics` for Prometheus at this address. A port "
                   "without a host is on the loopback interface, and port 0 picks any free port.");
  options.add_text("log.prometheus_token_file", prometheus_token_file, "a path", absolute_path,
                   "This file holds the bearer token that Prometheus must send. It is required if "
                   "`log.prometheus` is not a loopback address.");
}

std::string LogOptions::prometheus_token() const try {
  std::string token;
  if (prometheus_token_file.empty() ||
      std::istringstream(read_file(prometheus_token_file, 1 << 20)) >> token)
    return token;
  throw UserError("{} is empty", prometheus_token_file);
} catch (const UserError& error) {
  throw UserError("log.prometheus_token_file: {}", error.what());
}

void LogOptions::check() const {
  static const std::regex loopback(R"((127\.[\d.]+|localhost):\d+)");
  if (prometheus.empty() || std::regex_match(prometheus, loopback) ||
      !prometheus_token_file.empty())
    return;
  throw UserError(
      "log.prometheus reaches beyond this machine, so it needs log.prometheus_token_file: a file "
      "with a secret that Prometheus sends as its bearer token");
}

}  // namespace sluice
