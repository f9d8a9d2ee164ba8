// Implements GraphPool on the CUDA runtime. LibTorch's CUDA half is loaded at run time and not
// linked, so this file reaches its streams and its allocator through their virtual methods alone.

#include "gpu/cuda_graphs.h"

#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/util/ScopeExit.h>

#include <atomic>

#include "gpu/stream.h"

namespace sluice::gpu {
namespace {

thread_local cudaStream_t capturing_stream = nullptr;

c10::cuda::CUDACachingAllocator::CUDAAllocator& torch_allocator() {
  return static_cast<c10::cuda::CUDACachingAllocator::CUDAAllocator&>(
      *c10::getDeviceAllocator(c10::kCUDA));
}

// The default stream cannot be captured. A thread keeps to one other stream, because cuBLAS gets a
// workspace for each.
c10::Stream stream_for_captures(c10::Device device) {
  thread_local std::optional<c10::Stream> stream;
  if (!stream || stream->device() != device)
    stream = c10::impl::VirtualGuardImpl(c10::kCUDA).getNewStream(device);
  return *stream;
}

// The thread-local mode leaves the transfer thread free to call CUDA meanwhile.
std::shared_ptr<CUgraph_st> record(cudaStream_t stream, const std::function<void()>& work) {
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "capture a graph");
  cudaGraph_t graph = nullptr;
  cudaError_t result = cudaSuccess;
  {
    capturing_stream = stream;
    const auto end = c10::make_scope_exit([&] {
      capturing_stream = nullptr;
      result = cudaStreamEndCapture(stream, &graph);
    });
    work();
  }
  check(result, "capture a graph");
  return {graph, cudaGraphDestroy};
}

class CudaGraphPool final : public GraphPool {
 public:
  Graph capture(const std::function<void()>& work) override {
    const c10::StreamGuard on_stream(stream_);
    auto* const stream = static_cast<cudaStream_t>(stream_.native_handle());
    const c10::DeviceIndex index = stream_.device_index();
    torch_allocator().beginAllocateToPool(index, id_,
                                          [stream](cudaStream_t of) { return of == stream; });
    const auto end = c10::make_scope_exit([&] { torch_allocator().endAllocateToPool(index, id_); });
    cudaGraphExec_t made = nullptr;
    check(cudaGraphInstantiate(&made, record(stream, work).get()), "instantiate a graph");
    const std::shared_ptr<CUgraphExec_st> graph(made, [index, id = id_](cudaGraphExec_t done) {
      static_cast<void>(cudaGraphExecDestroy(done));
      torch_allocator().releasePool(index, id);
    });
    return [graph] { check(cudaGraphLaunch(graph.get(), cudaStreamLegacy), "launch a graph"); };
  }

 private:
  static inline std::atomic<c10::CaptureId_t> pools_made = 0;

  c10::MempoolId_t id_{0, ++pools_made};
  c10::Stream stream_ = stream_for_captures(c10::impl::VirtualGuardImpl(c10::kCUDA).getDevice());
};

}  // namespace

std::unique_ptr<GraphPool> new_cuda_graph_pool() { return std::make_unique<CudaGraphPool>(); }

cudaStream_t launch_stream() {
  return capturing_stream != nullptr ? capturing_stream : cudaStreamLegacy;
}

}  // namespace sluice::gpu
