#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/actor/engine_traits.h"
#include "runtime/cluster/node_jobs.h"
#include "runtime/cluster/options.h"

namespace sluice {

// What starts agents: Slurm, Ray or this machine. Its calls throw std::runtime_error.
class NodeProvider {
 public:
  struct Order {
    std::string name;
    const NodeType& type;
    std::vector<std::string> command;  // The agent's, but for its --key-file.
    std::string key_file;              // If it needs one.
    fs::path log;
  };

  virtual ~NodeProvider() = default;
  // The nodes that have not ended, each with whether it is running and not just queued.
  virtual std::map<std::string, bool> list() = 0;
  virtual void start(const Order& order) = 0;
  virtual void stop(const std::vector<std::string>& names) = 0;
};

// Each node is an agent on this machine, with GPUs of its own from `first_gpu` on.
std::unique_ptr<NodeProvider> local_nodes(int first_gpu);

// Performs the autoscaler's jobs, on a thread that must last until `release` has returned.
class NodePool {
 public:
  static constexpr EngineTraits kTraits{};

  struct Settings {
    std::vector<NodeType> types;
    std::vector<std::string> agent;  // The command's start, up to what differs between nodes.
    std::string key_file;
    fs::path logs;
  };

  NodePool(std::unique_ptr<NodeProvider> provider, Settings settings);

  NodeList run(ListNodes job);
  Resized run(const Resize& request);  // Measured against the last list.
  std::string release();  // Removes every node, and starts none after. Returns any error.

 private:
  [[nodiscard]] std::vector<std::string> command_for(const std::string& name,
                                                     const NodeType& type) const;

  std::recursive_mutex mutex_;
  std::unique_ptr<NodeProvider> provider_;
  Settings settings_;
  std::map<std::string, std::string> types_;  // Of the nodes that there are.
};

}  // namespace sluice
