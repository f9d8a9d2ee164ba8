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

// What `gpus: auto` resolves to for a role.
enum class AutoGpu : std::uint8_t { kNone, kShared, kWhole };

// The decisions made at launch about GPUs, and about the transport that carries weights from the
// learner to the generation servers.
struct Placement {
  // The first GPU of each actor. The map is empty if other hosts may join the trial, because each
  // actor then gets its GPU together with its host.
  std::map<std::string, int> gpus;
  Transport transport = Transport::kSharedMemory;
  std::map<Role, AutoGpu> automatic;
  bool all_on_gpus = false;  // Whether the learners and Sluice's own servers are all on GPUs.
  // Whether NCCL ranks share a GPU, which NCCL allows only if it takes each process for a separate
  // host.
  bool nccl_shares_a_gpu = false;
  // The resources that each role asks of a node (see node_sizes.h).
  std::map<Role, Resources> node_sizes;
  int gpus_of_a_server = 1;
  WIRE_FIELDS(gpus, transport, automatic, all_on_gpus, nccl_shares_a_gpu, node_sizes,
              gpus_of_a_server);

  [[nodiscard]] std::optional<int> gpu_of(const std::string& actor) const;
  [[nodiscard]] std::vector<std::string> tenants_of(int gpu) const;
};

// Throws UserError if the config asks for what these GPUs cannot give.
Placement place(const Config& config, const gpu::Survey& survey);

// Returns each GPU's free memory. Throws UserError if a GPU is too old.
std::vector<std::int64_t> free_bytes_of(const gpu::Survey& survey);

}  // namespace sluice
