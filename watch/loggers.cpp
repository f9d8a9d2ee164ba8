#include "watch/loggers.h"

#include <fmt/format.h>

namespace sluice {

void Loggers::open(const std::string& key,
                   const std::function<std::unique_ptr<Logger>()>& make) try {
  loggers_.emplace(key, make());
} catch (const std::exception& error) {
  give_up(key, error);
}

void Loggers::tell(const std::function<void(Logger&)>& call) {
  std::erase_if(loggers_, [&](const auto& entry) {
    try {
      call(*entry.second);
      return false;
    } catch (const std::exception& error) {
      give_up(entry.first, error);
      return true;
    }
  });
}

void Loggers::give_up(const std::string& key, const std::exception& error) {
  warnings_.push_back(
      fmt::format("{} has failed, and training goes on without it: {}", key, error.what()));
}

}  // namespace sluice
