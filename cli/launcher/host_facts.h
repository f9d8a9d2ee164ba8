#pragma once

#include "actors/config/inputs.h"
#include "gpu/survey.h"
#include "runtime/cluster/options.h"
#include "trial/folder.h"

// These functions work out the resources and the network address that this machine offers to a
// trial. The head is the machine that launches the trial. They throw UserError.
namespace sluice {

Capacity capacity_here(const ResourceOptions& declared, const gpu::Survey& gpus);

// Also checks the port, the key and the discovery store, so that a mistake is found before any
// download.
HostFacts facts_of_head(const ClusterOptions& cluster, const gpu::Survey& gpus);

// Completes `head` with the trial's folder, and creates the key if a key is needed and missing.
void bind_to_trial_folder(const TrialFolder& folder, HostFacts& head);

int listen_port(const ClusterOptions& cluster);

}  // namespace sluice
