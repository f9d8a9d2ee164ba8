// Implements the Slurm node provider by running sbatch, squeue and scancel.

#include "runtime/cluster/slurm_nodes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <regex>
#include <set>
#include <sstream>

#include "runtime/os/process.h"

namespace sluice {
namespace {

// Slurm's tools would read the variables that Slurm sets inside a job as options for the jobs that
// this process submits. The cluster's defaults, such as SBATCH_ACCOUNT, are kept.
bool would_mislead(const std::string& variable) {
  static const std::regex names(
      "SLURM_(?!CONF|CLUSTERS|JWT).*|SQUEUE_.*|SCANCEL_.*|SBATCH_(WAIT|ARRAY_INX)|CUDA_VISIBLE_"
      "DEVICES");
  return std::regex_match(variable, names);
}

std::string run_slurm(std::vector<std::string> arguments, std::string input = "") {
  constexpr Duration kTimeout = std::chrono::minutes(1);
  const std::string tool = arguments[0];
  arguments[0] = find_program(tool).value_or(tool);
  Command command{.arguments = std::move(arguments), .input = std::move(input)};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string name(*entry, std::strcspn(*entry, "="));
    if (would_mislead(name)) command.variables[name] = std::nullopt;
  }
  const File output = File::in_memory("sluice-output");
  const File errors = File::in_memory("sluice-errors");
  ChildProcess child(command, output, errors);
  if (!child.ends_within(kTimeout)) throw std::runtime_error(tool + " did not answer within 1m");
  if (child.exited_with(0)) return output.read_from(0);
  const std::string words = errors.read_from(0);
  throw std::runtime_error(fmt::format("{} {}: {:.500}", tool, child.ending().value_or(""),
                                       words.substr(0, words.find_last_not_of('\n') + 1)));
}

// Escapes a path for --output. There % starts a pattern, unless the path has a backslash, in which
// case the backslash is the escape character.
std::string literal_file_name(const std::string& path) {
  const bool has_backslash = path.find('\\') != std::string::npos;
  return std::regex_replace(path, std::regex(has_backslash ? R"(\\)" : "%"), "$&$&");
}

std::vector<std::string> reservation(const Resources& amounts) {
  const auto whole = [](double amount) { return std::llround(std::ceil(amount)); };
  std::vector<std::string> options{"--nodes=1", "--ntasks=1",
                                   fmt::format("--cpus-per-task={}", whole(amounts[kCpus]))};
  if (amounts[kMemory] > 0) {
    options.push_back(fmt::format("--mem={}M", whole(amounts[kMemory] / 0x1p20)));
  }
  std::map<std::string, double> generic = amounts.named();
  if (amounts[kGpus] > 0) generic["gpu"] = amounts[kGpus];
  std::vector<std::string> parts;
  parts.reserve(generic.size());
  for (const auto& [name, amount] : generic)
    parts.push_back(fmt::format("{}:{}", name, whole(amount)));
  if (!parts.empty()) options.push_back(fmt::format("--gres={}", fmt::join(parts, ",")));
  return options;
}

// A job's id is meaningful only on its own cluster. The default cluster has an empty name here.
struct SlurmJob {
  std::string cluster;
  std::string id;
};

std::vector<std::string> on_cluster(const std::string& cluster, std::vector<std::string> command) {
  if (!cluster.empty()) command.insert(command.begin() + 1, "--clusters=" + cluster);
  return command;
}

class SlurmNodes final : public NodeProvider {
 public:
  SlurmNodes(std::string job_name, std::vector<std::string> options)
      : job_name_(std::move(job_name)), options_(std::move(options)) {
    // An earlier launch may have left jobs on any cluster that the options name.
    for (const std::string& option : options_) {
      if (!option.starts_with("--cluster=") && !option.starts_with("--clusters=")) continue;
      std::istringstream names(option.substr(option.find('=') + 1));
      for (std::string name; std::getline(names, name, ',');) {
        if (name != "all") clusters_.insert(name);
      }
    }
  }

  std::map<std::string, bool> list() override {
    std::map<std::string, bool> nodes;
    std::map<std::string, SlurmJob> jobs;
    for (const std::string& cluster : clusters_) {
      // Each line has a job's id, its state, and its comment, which is the node's name.
      std::istringstream lines(run_slurm(
          on_cluster(cluster, {"squeue", "--noheader", "--all", "--name=" + job_name_,
                               fmt::format("--user={}", ::getuid()), "--format=%i %T %k"})));
      for (std::string line, id, state, name; std::getline(lines, line);) {
        // A line with fewer words is a cluster's heading.
        if (!(std::istringstream(line) >> id >> state >> name) || state == "COMPLETING") continue;
        jobs[name] = {cluster, id};
        nodes[name] = state == "RUNNING";
      }
    }
    jobs_ = std::move(jobs);
    return nodes;
  }

  // The user's options may override the defaults and the reservation, but not the options that
  // identify the job, which therefore come last.
  void start(const Order& order) override {
    std::vector<std::string> command{"sbatch", "--signal=B:USR1@120", "--no-kill", "--no-requeue"};
    const std::vector<std::string> identity{"--parsable", "--job-name=" + job_name_,
                                            "--comment=" + order.name, "--open-mode=append",
                                            "--output=" + literal_file_name(order.log)};
    for (const auto& more : {reservation(order.type.resources.amounts()), options_,
                             order.type.slurm_options, identity}) {
      command.insert(command.end(), more.begin(), more.end());
    }
    std::string script = "#!/bin/sh\nexec";
    for (const std::string& word : order.command) script += " " + shell_word(word);
    script += " " + shell_word("--key-file=" + order.key_file) + "\n";
    SlurmJob job;
    std::istringstream answer(run_slurm(command, script));  // sbatch prints "ID" or "ID;CLUSTER".
    std::getline(answer, job.id, ';');
    answer >> job.cluster;
    job.id = job.id.substr(0, job.id.find('\n'));
    clusters_.insert(job.cluster);
    jobs_[order.name] = job;
  }

  void stop(const std::vector<std::string>& names) override {
    for (const std::string& cluster : clusters_) {
      std::vector<std::string> command{"scancel", "--quiet"};
      for (const std::string& name : names) {
        if (jobs_.contains(name) && jobs_[name].cluster == cluster)
          command.push_back(jobs_[name].id);
      }
      if (command.size() > 2) run_slurm(on_cluster(cluster, command));
    }
  }

 private:
  std::string job_name_;
  std::vector<std::string> options_;
  std::set<std::string> clusters_{""};
  std::map<std::string, SlurmJob> jobs_;  // The jobs, by node name.
};

}  // namespace

std::unique_ptr<NodeProvider> slurm_nodes(std::string job_name, std::vector<std::string> options) {
  return std::make_unique<SlurmNodes>(std::move(job_name), std::move(options));
}

void requeue_own_job() {
  if (const char* job = std::getenv("SLURM_JOB_ID")) run_slurm({"scontrol", "requeue", job});
}

}  // namespace sluice
