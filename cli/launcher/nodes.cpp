// Chooses the node provider, and builds the `sluice agent` command that each node runs.

#include "cli/launcher/nodes.h"

#include "actors/config/demands.h"
#include "cli/process/installation.h"
#include "runtime/base/checksum.h"
#include "runtime/base/errors.h"
#include "runtime/cluster/ray_nodes.h"
#include "runtime/cluster/slurm_nodes.h"

namespace sluice {
namespace {

std::unique_ptr<NodeProvider> provider_for(const ClusterOptions& cluster, const HostFacts& head,
                                           const TrialFolder& folder) {
  if (cluster.launcher == Launcher::kLocal)
    return local_nodes(static_cast<int>(head.capacity.amounts[kGpus]));
  if (cluster.launcher == Launcher::kRay) {
    return ray_nodes({{find_program(cluster.ray_python).value_or(""), python_script("run_ray.py")}},
                     folder.log("ray"));
  }
  // The job name depends only on the trial's folder, so a later launch finds the jobs that this one
  // leaves behind.
  const std::string mark = Checksum().add(folder.root().native()).text();
  return slurm_nodes("sluice-" + mark.substr(0, 10), cluster.slurm_options);
}

}  // namespace

void check_launcher(const ClusterOptions& cluster) {
  if (cluster.launcher == Launcher::kRay && !find_program(cluster.ray_python)) {
    throw UserError("cluster.ray_python: there is no program {}", cluster.ray_python);
  }
  for (const char* tool : {"sbatch", "squeue", "scancel"}) {
    if (cluster.launcher != Launcher::kSlurm || find_program(tool)) continue;
    throw UserError("cluster.launcher: slurm needs {}, which is not on the PATH", tool);
  }
}

std::unique_ptr<NodePool> make_node_pool(const Config& config, const Inputs& inputs,
                                         const TrialFolder& folder, const std::string& address) {
  const ClusterOptions& cluster = config.cluster;
  // A node that has lost contact with the trial is replaced, so its agent does not retry for long.
  std::vector<std::string> agent{
      cluster.program.empty() ? own_executable().string() : cluster.program, "agent",
      "--join=" + address, "--wait=" + duration_text(config.deadlines.heartbeat)};
  if (cluster.launcher == Launcher::kLocal) {
    agent[0] = own_executable();
    agent.push_back("--folder=" + folder.live().string());
  }
  if (const char* python = std::getenv(kPythonVariable);
      python != nullptr && cluster.program.empty())
    agent.insert(agent.begin(), {"/usr/bin/env", fmt::format("{}={}", kPythonVariable, python)});
  return std::make_unique<NodePool>(
      provider_for(cluster, inputs.host, folder),
      NodePool::Settings{node_types_of(config, inputs.placement), agent,
                         inputs.host.access.key_file, folder.logs()});
}

}  // namespace sluice
