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

// Starts and stops nodes through Slurm, Ray or this machine. A node runs one `sluice agent`
// process, which offers its host to the trial. Every call may throw std::runtime_error.
class NodeProvider {
 public:
  struct Order {
    std::string name;
    const NodeType& type;
    std::vector<std::string> command;  // The agent's command line, without --key-file.
    std::string key_file;              // The key file, or empty if the agent needs no key.
    fs::path log;
  };

  virtual ~NodeProvider() = default;
  // Returns the nodes that have not ended, each with true if it is running and false if it is
  // queued.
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
    std::vector<std::string> agent;  // The part of the agent's command line that all nodes share.
    std::string key_file;
    fs::path logs;
  };

  NodePool(std::unique_ptr<NodeProvider> provider, Settings settings);

  NodeList run(ListNodes job);
  Resized run(const Resize& request);  // Compares the requested counts with the last list of nodes.
  // Removes every node, and prevents further starts. Returns the error text, if any.
  std::string release();

 private:
  [[nodiscard]] std::vector<std::string> command_for(const std::string& name,
                                                     const NodeType& type) const;

  std::recursive_mutex mutex_;
  std::unique_ptr<NodeProvider> provider_;
  Settings settings_;
  std::map<std::string, std::string> types_;  // The type of each existing node, by node name.
};

}  // namespace sluice
