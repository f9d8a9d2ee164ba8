// Implements the node provider that runs each node as a `sluice agent` child process on this
// machine.

#include <csignal>

#include "runtime/cluster/node_pool.h"
#include "runtime/os/log.h"
#include "runtime/os/machine.h"
#include "runtime/os/process.h"

namespace sluice {
namespace {

class LocalNodes final : public NodeProvider {
 public:
  explicit LocalNodes(int first_gpu) : first_gpu_(first_gpu) {}

  std::map<std::string, bool> list() override {
    std::map<std::string, bool> nodes;
    for (auto agent = agents_.begin(); agent != agents_.end();) {
      if (agent->second.ending()) {
        agent = agents_.erase(agent);
      } else {
        nodes[agent++->first] = true;
      }
    }
    return nodes;
  }

  void start(const Order& order) override {
    Command command{order.command};
    if (!order.key_file.empty()) command.arguments.push_back("--key-file=" + order.key_file);
    std::erase_if(owners_, [&](const auto& gpu) { return !agents_.contains(gpu.second); });
    std::vector<int> gpus;
    for (int gpu = first_gpu_; static_cast<double>(gpus.size()) < order.type.resources.gpus;
         ++gpu) {
      if (owners_.try_emplace(gpu, order.name).second) gpus.push_back(gpu);
    }
    command.variables["CUDA_VISIBLE_DEVICES"] = visible_devices(gpus);
    agents_.try_emplace(order.name, command, open_log(order.log), open_log(order.log));
  }

  void stop(const std::vector<std::string>& names) override {
    const Instant deadline = std::chrono::steady_clock::now() + (2 * kMaxReportAge);
    for (const std::string& name : names) {
      if (agents_.contains(name)) agents_.at(name).signal(SIGTERM);
    }
    for (const std::string& name : names) {
      if (const auto agent = agents_.extract(name)) {
        agent.mapped().ends_within(std::max(deadline - std::chrono::steady_clock::now(), {}));
      }
    }
  }

 private:
  int first_gpu_;
  std::map<int, std::string> owners_;  // The node that owns each GPU.
  std::map<std::string, ChildProcess> agents_;
};

}  // namespace

std::unique_ptr<NodeProvider> local_nodes(int first_gpu) {
  return std::make_unique<LocalNodes>(first_gpu);
}

}  // namespace sluice
