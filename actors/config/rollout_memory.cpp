#include "actors/config/rollout_memory.h"

#include <algorithm>

#include "runtime/base/errors.h"

namespace sluice {
namespace {

int groups_within_staleness(const GateOptions& gate) {
  return std::min(kMaxInFlight, (gate.max_staleness + 1) * gate.groups_per_step);
}

}  // namespace

RolloutMemory::RolloutMemory(const Inputs& inputs)
    : host_bytes_(inputs.host.capacity.amounts[kMemory]),
      environment_bytes_(static_cast<double>(inputs.environment_bytes)) {}

// When other hosts may join, it is not known which actors will share a host.
double RolloutMemory::bytes_for_each_actor(const Config& config) const {
  const int sharing = config.cluster.is_open() ? 1 : std::max(1, config.rollout_count);
  return config.rollout_needs.memory.value_or(host_bytes_ / 2 / sharing);
}

double RolloutMemory::bytes_in_all(const Config& config) const {
  return bytes_for_each_actor(config) * std::max(1, config.rollout_count);
}

double RolloutMemory::bytes_of_a_group(const Config& config) const {
  return environment_bytes_ * std::max(config.sampling.group_size, config.eval.samples);
}

std::optional<int> RolloutMemory::max_concurrent(const Config& config) const {
  const GateOptions& gate = config.gate;
  const double group = bytes_of_a_group(config);
  if (gate.max_concurrent || group * gate.most_in_flight() <= bytes_in_all(config))
    return gate.max_concurrent;
  return std::max(1, static_cast<int>(bytes_in_all(config) / group));
}

void RolloutMemory::check(const Config& config) const {
  const int groups =
      std::min(config.gate.max_concurrent.value_or(1), groups_within_staleness(config.gate));
  const double needed = groups * bytes_of_a_group(config);
  if (needed <= bytes_in_all(config)) return;
  throw UserError(
      "task.environment: each sample in flight takes {:.0f} MB of memory, so {} group{} of them "
      "would take {:.2f} GB, and the rollout actors have {:.2f}. Lower {}, or raise rollout.memory",
      environment_bytes_ / 1e6, groups, groups == 1 ? "" : "s", needed / 1e9,
      bytes_in_all(config) / 1e9, groups > 1 ? "rollout.max_concurrent" : "sampling.group_size");
}

}  // namespace sluice
