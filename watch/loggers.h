#pragma once

#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "watch/logger.h"

namespace sluice {

// Holds a trial's metric loggers, by config key. A logger that fails is dropped with a warning, so
// no method here throws.
class Loggers {
 public:
  void open(const std::string& key, const std::function<std::unique_ptr<Logger>()>& make);
  void tell(const std::function<void(Logger&)>& call);

  [[nodiscard]] std::vector<std::string> take_warnings() { return std::exchange(warnings_, {}); }

 private:
  void give_up(const std::string& key, const std::exception& error);

  std::map<std::string, std::unique_ptr<Logger>> loggers_;
  std::vector<std::string> warnings_;
};

}  // namespace sluice
