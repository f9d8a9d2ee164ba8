// Implements the GPU backend (gpu.h) and SideStream (stream.h) on the CUDA runtime.

#include <dlfcn.h>
#include <fmt/format.h>
#include <nccl.h>

#include <algorithm>
#include <atomic>
#include <new>

#include "gpu/cuda_graphs.h"
#include "gpu/gpu.h"
#include "gpu/launch.h"
#include "gpu/nccl.h"
#include "gpu/stream.h"
#include "runtime/base/errors.h"

namespace sluice::gpu {

void check(cudaError_t result, const char* action) {
  if (result == cudaSuccess) return;
  // Clear the error, or the next kernel's check would find it.
  static_cast<void>(cudaGetLastError());
  if (result == cudaErrorMemoryAllocation) throw std::bad_alloc();
  throw std::runtime_error(fmt::format("CUDA cannot {}: {}", action, cudaGetErrorString(result)));
}

namespace {

std::shared_ptr<CUevent_st> new_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "make an event");
  return {event, cudaEventDestroy};
}

}  // namespace

SideStream::SideStream() : event_(new_event()) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "make a stream");
  stream_.reset(stream, cudaStreamDestroy);
}

std::shared_ptr<CUevent_st> SideStream::record() const {
  std::shared_ptr<CUevent_st> event = new_event();
  check(cudaEventRecord(event.get(), get()), "record an event");
  return event;
}

void SideStream::follow_queued_work() const {
  check(cudaEventRecord(event_.get(), cudaStreamLegacy), "record an event");
  check(cudaStreamWaitEvent(get(), event_.get()), "wait for an event");
}

namespace {

cudaDeviceProp properties_of(int index) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "describe a GPU");
  return properties;
}

class Cuda final : public Backend {
 public:
  Survey survey() override {
    int count = 0;
    if (const cudaError_t result = cudaGetDeviceCount(&count); result != cudaSuccess) {
      if (!has_driver()) return {{}, "no NVIDIA driver was found"};
      return {{}, fmt::format("CUDA says: {}", cudaGetErrorString(result))};
    }
    Survey found;
    for (int index = 0; index < count; ++index) {
      std::size_t free = 0;
      std::size_t total = 0;
      // A GPU that another program holds exclusively, or has filled, counts as having no free
      // memory.
      if (cudaSetDevice(index) != cudaSuccess || cudaMemGetInfo(&free, &total) != cudaSuccess)
        free = 0;
      found.cards.push_back(
          {name_of(index), capability_of(index), static_cast<std::int64_t>(free)});
    }
    return found;
  }

  std::string name_of(int index) override { return properties_of(index).name; }

  int capability_of(int index) override {
    const cudaDeviceProp properties = properties_of(index);
    return (10 * properties.major) + properties.minor;
  }

  Versions versions() override {
    const auto dotted = [](int number) {
      return number > 0 ? fmt::format("{}.{}", number / 1000, number % 1000 / 10) : "";
    };
    int driver = 0;
    cudaDriverGetVersion(&driver);
    int nccl = 0;
    ncclGetVersion(&nccl);
    return {dotted(CUDART_VERSION), dotted(driver),
            fmt::format("{}.{}.{}", nccl / 10'000, nccl / 100 % 100, nccl % 100)};
  }

  void use(int index) override { check(cudaSetDevice(index), "use its GPU"); }

  void load_libtorch() override {
    if (::dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_GLOBAL) != nullptr) return;
    throw UserError("cannot load PyTorch's CUDA libraries: {}", ::dlerror());
  }

  std::string device_type() override { return "cuda"; }

  std::shared_ptr<char> allocate(std::size_t bytes) override {
    void* start = nullptr;
    check(cudaMalloc(&start, bytes), "allocate memory");
    int index = 0;
    check(cudaGetDevice(&index), "name its GPU");
    bytes_allocated_.at(index) += bytes;
    return {static_cast<char*>(start), cudaFree};
  }

  std::size_t bytes_allocated(int index) override { return bytes_allocated_.at(index); }

  std::size_t free_bytes() override {
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "say how much memory is free");
    return free;
  }

  std::shared_ptr<char> allocate_pinned(std::size_t bytes) override {
    void* start = nullptr;
    check(cudaHostAlloc(&start, bytes, cudaHostAllocDefault), "pin memory of the host");
    return {static_cast<char*>(start), cudaFreeHost};
  }

  void copy(std::span<const char> from, char* to) override {
    const SideStream stream;
    stream.follow_queued_work();
    check(cudaMemcpyAsync(to, from.data(), from.size(), cudaMemcpyDefault, stream.get()), "copy");
    check(cudaStreamSynchronize(stream.get()), "copy");
  }

  std::vector<char> share(char* start) override {
    cudaIpcMemHandle_t handle{};
    check(cudaIpcGetMemHandle(&handle, start), "share memory");
    return {std::begin(handle.reserved), std::end(handle.reserved)};
  }

  std::shared_ptr<char> open_shared(std::span<const char> name) override {
    cudaIpcMemHandle_t handle{};
    INVARIANT(name.size() == sizeof handle.reserved);
    std::ranges::copy(name, handle.reserved);
    void* start = nullptr;
    check(cudaIpcOpenMemHandle(&start, handle, cudaIpcMemLazyEnablePeerAccess),
          "open shared memory");
    return {static_cast<char*>(start), cudaIpcCloseMemHandle};
  }

  void run_rows(const kernels::RowKernel& kernel, kernels::Extent extent) override {
    check(launch_row_kernel(kernel, extent, launch_stream()), "start a kernel");
  }

  void attend(const DecodeProblem& problem, bool bfloat16) override {
    check(launch_decode_kernel(problem, bfloat16, launch_stream()), "start the decode kernel");
  }

  std::unique_ptr<GraphPool> new_graph_pool() override { return new_cuda_graph_pool(); }

  std::string new_nccl_group() override { return nccl::new_process_group(); }

  std::unique_ptr<Communicator> join_nccl_group(const GroupRank& group_rank,
                                                const CollectiveTimeout& timeout) override {
    return nccl::join_process_group(group_rank, timeout);
  }

 private:
  // LibTorch numbers its devices with 7 bits.
  std::array<std::atomic<std::size_t>, 128> bytes_allocated_{};
};

}  // namespace

Backend& built_in_backend() {
  static Cuda cuda;
  return cuda;
}

}  // namespace sluice::gpu
