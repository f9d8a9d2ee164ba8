// Implements the Ray node provider, which exchanges lines of JSON with a Python driver process.

#include "runtime/cluster/ray_nodes.h"

#include <unistd.h>

#include <array>
#include <nlohmann/json.hpp>

#include "runtime/base/errors.h"
#include "runtime/os/log.h"

namespace sluice {
namespace {

class RayNodes final : public NodeProvider {
 public:
  RayNodes(Command driver, fs::path log) : command_(std::move(driver)), log_(std::move(log)) {}

  std::map<std::string, bool> list() override { return ask({{"op", "list"}})["nodes"]; }

  void start(const Order& order) override {
    const Resources amounts = order.type.resources.amounts();
    Json bundle = amounts.named();
    for (const auto& [ours, rays] :
         {std::pair{kCpus, "CPU"}, {kGpus, "GPU"}, {kMemory, "memory"}}) {
      if (amounts[ours] > 0) bundle[rays] = amounts[ours];
    }
    ask({{"op", "start"},
         {"name", order.name},
         {"bundle", bundle},
         {"command", order.command},
         {"key_file", order.key_file},
         {"log", order.log}});
  }

  void stop(const std::vector<std::string>& names) override {
    if (driver_) ask({{"op", "stop"}, {"names", names}});
  }

 private:
  struct Driver {
    Driver(const Command& command, File ours, const File& theirs, const fs::path& log)
        : line(std::move(ours)), process(command, theirs, theirs, open_log(log)) {}
    File line;
    ChildProcess process;
    bool connected = false;
  };

  // A driver that fails takes its nodes with it, and the next request starts a new driver.
  Json ask(const Json& request) {
    constexpr Duration kTimeout = std::chrono::minutes(2);
    if (!driver_) {
      auto [ours, theirs] = connected_sockets();
      driver_ = std::make_unique<Driver>(command_, std::move(ours), theirs, log_);
    }
    // The driver is taken out of driver_, so that an exception ends it. It is put back after an
    // answer, provided that some request to it has succeeded.
    std::unique_ptr<Driver> driver = std::move(driver_);
    driver->line.write(request.dump() + "\n");
    std::string text;
    for (std::array<char, 4096> piece{}; !text.ends_with('\n');) {
      const ssize_t count = is_readable_within(kTimeout, driver->line)
                                ? ::read(driver->line.descriptor(), piece.data(), piece.size())
                                : 0;
      if (count <= 0) throw std::runtime_error("Ray's driver did not answer. See " + log_.string());
      text.append(piece.data(), count);
    }
    Json answer = Json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (!answer.is_object())
      throw std::runtime_error(fmt::format("Ray's driver said: {:.200}", text));
    driver->connected |= !answer.contains("error");
    if (driver->connected) driver_ = std::move(driver);
    if (answer.contains("error")) throw std::runtime_error(answer["error"].get<std::string>());
    return answer;
  }

  Command command_;
  fs::path log_;
  std::unique_ptr<Driver> driver_;
};

}  // namespace

std::unique_ptr<NodeProvider> ray_nodes(Command driver, fs::path log) {
  return std::make_unique<RayNodes>(std::move(driver), std::move(log));
}

}  // namespace sluice
