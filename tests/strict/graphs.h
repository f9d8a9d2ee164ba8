#pragma once

#include <functional>
#include <memory>

#include "gpu/gpu.h"

// CUDA graphs on the strict device. As with CUDA, a capture runs nothing, and a graph knows its
// operands only by their addresses. Unlike CUDA, it notices if one of them has been freed since.
namespace sluice::strict {

std::unique_ptr<gpu::GraphPool> new_graph_pool();

bool is_capturing();  // Whether the calling thread is.

// Counts and runs one kernel, or adds it to the capture. `kernel` must own no memory of the device.
void launch(std::function<void()> kernel);

// Tell a capture of each address that its kernels use, and all graphs of each allocation that ends.
void note_used(const void* on_host);
void note_freed(const void* on_host, std::size_t bytes);

// Returns memory from the pool of the calling thread's capture, which outlasts the returned
// pointer. The pool holds as much of its card as any of its captures has had at once.
std::shared_ptr<void> allocate_from_pool(std::size_t bytes);

}  // namespace sluice::strict
