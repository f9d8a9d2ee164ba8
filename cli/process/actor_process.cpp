// Builds an actor's command line, starts its process, and explains its death from its log.

#include "cli/process/actor_process.h"

#include <fmt/format.h>

#include <utility>

#include "runtime/os/log.h"

namespace sluice {
namespace {

// Huge pages spare tensors most of their page faults. malloc's caches of small blocks are off,
// because cached blocks lie between freed tensors and keep that memory from being coalesced and
// reused.
constexpr auto kMallocTunables =
    "glibc.malloc.hugetlb=1:glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0";

}  // namespace

fs::path engine_program() { return own_executable().replace_filename("sluice-engine"); }

Command actor_command(const TrialFolder& folder, const Assignment& assignment, bool has_tensors) {
  const auto& [name, start] = assignment.actor;
  std::vector<std::string> arguments{
      folder.root(), std::to_string(assignment.recovery.value), std::to_string(start),
      assignment.gpu ? std::to_string(*assignment.gpu) : "cpu", name};
  if (!has_tensors) {
    arguments.insert(arguments.begin(), {own_executable(), "actor"});
    return {arguments};
  }
  arguments.insert(arguments.begin(), engine_program());
  // Each engine has a thread for every core, and Linux gives the cores to whichever process has
  // work. That needs idle threads to sleep soon, whereas OpenMP's default is to spin for
  // milliseconds.
  return {.arguments = arguments,
          .defaults = {{"GOMP_SPINCOUNT", "2000"}, {"GLIBC_TUNABLES", kMallocTunables}}};
}

ActorProcess::ActorProcess(std::string name, const Command& command, const TrialFolder& folder,
                           std::optional<Standby> standby)
    : name_(std::move(name)),
      log_(open_log(folder.log(name_))),
      log_start_(log_.size()),
      process_(standby ? std::move(*standby).assign(command) : nullptr) {
  if (!process_) process_ = std::make_unique<ChildProcess>(command, log_, log_);
}

std::optional<ExitInfo> ActorProcess::death() {
  const std::optional<std::string>& ending = process_->ending();
  if (!ending) return std::nullopt;
  const std::string words = last_log_lines(log_, log_start_);
  return ExitInfo{
      words.empty() ? fmt::format("{} {}", name_, *ending) : fmt::format("{}: {}", name_, words),
      process_->exited_with(kFatalStatus), !words.empty()};
}

}  // namespace sluice
