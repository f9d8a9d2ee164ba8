#pragma once

#include "actors/config/inputs.h"
#include "gpu/survey.h"
#include "runtime/cluster/options.h"
#include "trial/folder.h"

// What this machine brings to a trial. These throw UserError.
namespace sluice {

Capacity capacity_here(const ResourceOptions& declared, const gpu::Survey& gpus);

// Also checks the port, the key and discovery, so that a mistake is found before any download.
HostFacts facts_of_head(const ClusterOptions& cluster, const gpu::Survey& gpus);

// Completes them for a trial's folder, and makes the key if one is needed and missing.
void settle_in(const TrialFolder& folder, HostFacts& head);

int listen_port(const ClusterOptions& cluster);

}  // namespace sluice
