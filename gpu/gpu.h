#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "gpu/decode_problem.h"
#include "gpu/survey.h"
#include "kernels/row_kernel.h"
#include "runtime/network/communicator.h"

namespace sluice::gpu {

// Captures CUDA graphs. The graphs of one pool share the memory of their temporary tensors, which
// stays reserved for as long as any of them lives.
class GraphPool {
 public:
  using Graph = std::function<void()>;  // Calling it queues the captured work.

  virtual ~GraphPool() = default;

  // Records the kernels that `work` launches, with their addresses, and runs none of them. `work`
  // may neither copy to or from the host nor wait for the GPU, and no tensor that it makes may
  // outlive it. The calling thread must have run such work before.
  virtual Graph capture(const std::function<void()>& work) = 0;
};

// Every call that Sluice itself makes to CUDA and NCCL goes through this interface.
//
// All methods act on the calling thread's GPU. "Queued work" means the work on the default stream,
// which LibTorch uses and all threads share. Failures throw std::runtime_error or std::bad_alloc.
class Backend {
 public:
  virtual ~Backend() = default;

  // Lists the GPUs. This takes memory on every GPU for as long as the process lives.
  virtual Survey survey() = 0;
  virtual std::string name_of(int index) = 0;
  virtual int capability_of(int index) = 0;  // Returns 90 for compute capability 9.0.
  virtual Versions versions() = 0;
  virtual void use(int index) = 0;  // Selects that GPU for the calling thread.

  // Loads LibTorch's code for this kind of device, which takes time and memory that a process on
  // the CPU should not spend. Call it before the first use of LibTorch.
  virtual void load_libtorch() = 0;
  virtual std::string device_type() = 0;  // Returns LibTorch's name for the device, such as "cuda".

  // This memory is outside LibTorch's allocator, whose small tensors would otherwise fragment it.
  virtual std::shared_ptr<char> allocate(std::size_t bytes) = 0;
  // Returns the total of all calls of `allocate` so far on that GPU.
  virtual std::size_t bytes_allocated(int index) = 0;
  // Returns the memory of this GPU that no process has taken.
  virtual std::size_t free_bytes() = 0;
  // Allocates page-locked host memory of exactly this size, which LibTorch would round up to a
  // power of two.
  virtual std::shared_ptr<char> allocate_pinned(std::size_t bytes) = 0;

  // Either side may be host memory. The copy waits for the work queued so far, but does not delay
  // work that is queued later.
  virtual void copy(std::span<const char> from, char* to) = 0;

  // These two methods are CUDA IPC. `share` returns a handle to memory from `allocate`, which
  // another process on the same GPU passes to `open_shared`.
  virtual std::vector<char> share(char* start) = 0;
  virtual std::shared_ptr<char> open_shared(std::span<const char> name) = 0;

  // These two queue a kernel, and their arguments point to this GPU's memory.
  virtual void run_rows(const kernels::RowKernel& kernel, kernels::Extent extent) = 0;
  virtual void attend(const DecodeProblem& problem, bool bfloat16) = 0;
  virtual std::unique_ptr<GraphPool> new_graph_pool() = 0;

  virtual std::string new_nccl_group() = 0;
  virtual std::unique_ptr<Communicator> join_nccl_group(const GroupRank& group_rank,
                                                        const CollectiveTimeout& timeout) = 0;
};

// Returns the process's backend. That is the built-in backend, unless a test has asked for the
// strict device, which emulates a GPU on a CPU.
Backend& backend();

// Returns the CUDA backend. A build without CUDA returns a stub whose survey finds no GPU, so that
// callers ask nothing more of it.
Backend& built_in_backend();

}  // namespace sluice::gpu
