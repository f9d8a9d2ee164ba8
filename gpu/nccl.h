#pragma once

#include <memory>
#include <string>

#include "runtime/network/communicator.h"

namespace sluice::gpu::nccl {

std::string new_team();
std::unique_ptr<Communicator> join_team(const Seat& seat, const Patience& patience);

}  // namespace sluice::gpu::nccl
