#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "gpu/decode_problem.h"
#include "gpu/survey.h"
#include "kernels/row_kernel.h"
#include "runtime/communicator.h"

// Every call that Sluice itself makes to CUDA and NCCL is behind this header. A build without them
// has absent.cpp, whose survey finds no GPU, so that nothing else here is ever called.
//
// All act on the calling thread's GPU. "Queued work" is that of the default stream, which is
// LibTorch's and is shared by all threads. Failures throw std::runtime_error or std::bad_alloc.
namespace sluice::gpu {

Survey survey();
Versions versions();
void use(int index);  // For the calling thread.

// LibTorch's CUDA half, which takes time and memory that a process on the CPU should not spend.
// Call it before the first use of LibTorch.
void load_libtorch_cuda();

// Outside LibTorch's allocator, whose small tensors would otherwise break it up.
std::shared_ptr<char> allocate(std::size_t bytes);

// Either side may be the host's. It waits for the queued work, but holds up none that comes later.
void copy(std::span<const char> from, char* to);

// CUDA IPC. `share` names what `allocate` gave, for another process on the same GPU.
std::vector<char> share(char* start);
std::shared_ptr<char> open_shared(std::span<const char> name);

// They are queued, and their arguments point to this GPU's memory.
void run_rows(const kernels::RowKernel& kernel, kernels::Extent extent);
void attend(const DecodeProblem& problem, bool bfloat16);

std::string new_nccl_team();
std::unique_ptr<Communicator> join_nccl_team(const Seat& seat, const Patience& patience);

}  // namespace sluice::gpu
