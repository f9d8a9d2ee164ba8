#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "gpu/decode_problem.h"
#include "gpu/survey.h"
#include "kernels/row_kernel.h"
#include "runtime/network/communicator.h"

namespace sluice::gpu {

// Every call that Sluice itself makes to CUDA and NCCL goes through this interface.
//
// All act on the calling thread's GPU. "Queued work" is that of the default stream, which is
// LibTorch's and is shared by all threads. Failures throw std::runtime_error or std::bad_alloc.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual Survey survey() = 0;  // It takes memory on every GPU, for as long as the process lives.
  virtual std::string name_of(int index) = 0;
  virtual Versions versions() = 0;
  virtual void use(int index) = 0;  // Makes that GPU the calling thread's.

  // Loads LibTorch's code for this kind of device, which takes time and memory that a process on
  // the CPU should not spend. Call it before the first use of LibTorch.
  virtual void load_libtorch() = 0;
  virtual std::string device_type() = 0;  // LibTorch's name for the device, such as "cuda".

  // This memory is outside LibTorch's allocator, whose small tensors would otherwise break it up.
  virtual std::shared_ptr<char> allocate(std::size_t bytes) = 0;
  virtual std::size_t bytes_allocated() = 0;  // By all calls of `allocate` so far.
  virtual std::size_t free_bytes() = 0;       // What no process has taken of this GPU.
  // Page-locked host memory of just this size. LibTorch would round it up to a power of two.
  virtual std::shared_ptr<char> allocate_pinned(std::size_t bytes) = 0;

  // Either side may be the host's. It waits for the queued work, but holds up none that comes
  // later.
  virtual void copy(std::span<const char> from, char* to) = 0;

  // CUDA IPC. `share` names what `allocate` gave, for another process on the same GPU.
  virtual std::vector<char> share(char* start) = 0;
  virtual std::shared_ptr<char> open_shared(std::span<const char> name) = 0;

  // These two queue a kernel, and their arguments point to this GPU's memory.
  virtual void run_rows(const kernels::RowKernel& kernel, kernels::Extent extent) = 0;
  virtual void attend(const DecodeProblem& problem, bool bfloat16) = 0;

  virtual std::string new_nccl_group() = 0;
  virtual std::unique_ptr<Communicator> join_nccl_group(const GroupRank& group_rank,
                                                        const CollectiveTimeout& timeout) = 0;
};

// The process's backend. It is the built-in one, unless a test has asked for the strict device.
Backend& backend();

// CUDA's. A build without CUDA has one whose survey finds no GPU, so that it is asked for no more.
Backend& built_in_backend();

}  // namespace sluice::gpu
