#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "actors/config/config.h"
#include "actors/protocol/role.h"
#include "gpu/survey.h"
#include "runtime/wire/fields.h"
#include "transfer/transport.h"

namespace sluice {

// What `gpus: auto` comes to.
enum class AutoGpu : std::uint8_t { kNone, kShared, kWhole };

// What is settled at launch about GPUs, and about how weights get from the learner to the servers.
struct Placement {
  // By actor, unless the trial is open to other hosts. Then each gets its GPU with its host.
  std::map<std::string, int> gpus;
  Transport transport = Transport::kSharedMemory;
  std::map<Role, AutoGpu> automatic;
  bool all_on_gpus = false;        // The learners, and the servers that compute.
  bool nccl_shares_a_gpu = false;  // Which NCCL allows only if it takes each process for a host.
  std::map<Role, Resources> node_sizes;  // See node_sizes.h.
  WIRE_FIELDS(gpus, transport, automatic, all_on_gpus, nccl_shares_a_gpu, node_sizes);

  [[nodiscard]] std::optional<int> gpu_of(const std::string& actor) const;
  [[nodiscard]] std::vector<std::string> tenants_of(int gpu) const;
};

// Throws UserError if the config asks for what these GPUs cannot give.
Placement place(const Config& config, const gpu::Survey& survey);

std::vector<std::int64_t> free_bytes_of(
    const gpu::Survey& survey);  // Refuses a GPU that is too old.

}  // namespace sluice
