#pragma once

#include <memory>
#include <string>

#include "runtime/network/communicator.h"

// NCCL's stand-in, over ZeroMQ. Like NCCL it takes the memory of the caller's card alone, makes
// each member wait for the others to join, and refuses two ranks on one card of one NCCL_HOSTID.
namespace sluice::strict {

std::string new_process_group();
std::unique_ptr<Communicator> join_process_group(const GroupRank& group_rank,
                                                 const CollectiveTimeout& timeout);

}  // namespace sluice::strict
