#pragma once

#include <cuda_runtime_api.h>

#include "gpu/gpu.h"

namespace sluice::gpu {

std::unique_ptr<GraphPool> new_cuda_graph_pool();

// Returns the stream for this thread's kernels: the default one, unless it is capturing a graph.
cudaStream_t launch_stream();

}  // namespace sluice::gpu
