#pragma once

#include <memory>
#include <string>

#include "runtime/network/communicator.h"

// Creates and joins NCCL process groups. One process calls `new_process_group`, and sends the
// returned id to every rank that is to join.
namespace sluice::gpu::nccl {

std::string new_process_group();
std::unique_ptr<Communicator> join_process_group(const GroupRank& group_rank,
                                                 const CollectiveTimeout& timeout);

}  // namespace sluice::gpu::nccl
