// Carries out the autoscaler's requests through a node provider, such as Slurm. The provider knows
// nodes only by name, so the pool remembers their types.

#include "runtime/cluster/node_pool.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "runtime/os/machine.h"

namespace sluice {

NodePool::NodePool(std::unique_ptr<NodeProvider> provider, Settings settings)
    : provider_(std::move(provider)), settings_(std::move(settings)) {}

std::string NodePool::release() {
  const std::scoped_lock lock(mutex_);
  // Without types, no request can start another node.
  settings_.types.clear();
  Resize request;
  for (const auto& [name, type] : types_) request.remove.push_back(name);
  return run(request).error;
}

NodeList NodePool::run(ListNodes /*job*/) {
  const std::scoped_lock lock(mutex_);
  NodeList list;
  try {
    const std::map<std::string, bool> listed = provider_->list();
    std::erase_if(types_, [&](const auto& node) { return !listed.contains(node.first); });
    // A node that this pool did not start gets an empty type, which marks it as left over.
    for (const auto& [name, running] : listed) list.nodes.push_back({name, types_[name], running});
  } catch (const std::runtime_error& error) {
    list.error = error.what();
  }
  return list;
}

Resized NodePool::run(const Resize& request) {
  constexpr std::size_t kSuffixLength = 6;
  const std::scoped_lock lock(mutex_);
  Resized result;
  try {
    if (!request.remove.empty()) {
      spdlog::info("removing the nodes {}", fmt::join(request.remove, ", "));
      provider_->stop(request.remove);
    }
    for (const std::string& name : request.remove) types_.erase(name);
    for (const NodeType& type : settings_.types) {
      auto count =
          std::ranges::count_if(types_, [&](const auto& node) { return node.second == type.name; });
      for (; count < request.counts.at(type.name); ++count) {
        const std::string name =
            type.name.substr(0, 60) + "-" + unique_word().substr(0, kSuffixLength);
        spdlog::info("adding the node {}", name);
        provider_->start({name, type, command_for(name, type), settings_.key_file,
                          settings_.logs / ("agent-" + name + ".log")});
        types_[name] = type.name;
        result.started.push_back({name, type.name});
      }
    }
  } catch (const std::runtime_error& error) {
    result.error = error.what();
  }
  return result;
}

std::vector<std::string> NodePool::command_for(const std::string& name,
                                               const NodeType& type) const {
  const Resources amounts = type.resources.amounts();
  std::vector<std::string> command = settings_.agent;
  command.insert(command.end(), {"--name=" + name, fmt::format("--cpus={}", amounts[kCpus]),
                                 fmt::format("--gpus={}", amounts[kGpus]),
                                 fmt::format("--memory={:.0f}B", amounts[kMemory])});
  for (const auto& [resource, amount] : amounts.named()) {
    command.push_back(fmt::format("--resources={}={}", resource, amount));
  }
  return command;
}

}  // namespace sluice
