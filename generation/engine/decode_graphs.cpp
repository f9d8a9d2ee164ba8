#include "generation/engine/decode_graphs.h"

#include <ATen/ops/empty.h>
#include <spdlog/spdlog.h>

#include "gpu/out_of_memory.h"
#include "kernels/choice.h"
#include "model/spec/working_set.h"
#include "model/tensors/gpu_memory.h"

namespace sluice {
namespace {

// Copies `values` to the first rows of `buffer`, which the first call allocates.
void copy_rows(const at::Tensor& values, at::Tensor& buffer) {
  if (!values.defined()) return;
  if (!buffer.defined()) {
    std::vector<std::int64_t> shape = values.sizes().vec();
    shape[0] = kMaxGraphBatch;
    buffer = at::empty(shape, values.options());
  }
  buffer.narrow(0, 0, values.size(0)).copy_(values);
}

}  // namespace

// Except at compute capabilities 9 and 10, LibTorch's grouped matmul reads the experts' rows on the
// host.
bool DecodeGraphs::can_capture(const StartingModel& start, const at::TensorOptions& options) {
  const at::Device device = options.device();
  if (device.is_cpu() || !graph_takes(start.spec, options.dtype() == at::kBFloat16,
                                      start.options.lora_rank, disabled_kernels())) {
    return false;
  }
  const int generation = gpu::backend().capability_of(device.index()) / 10;
  return start.spec.moe() == nullptr || generation == 9 || generation == 10;
}

bool DecodeGraphs::takes(const StepPlan& plan) {
  return plan.batch.size() <= kMaxGraphBatch && plan.only_decodes();
}

StepOutput DecodeGraphs::run(const StepPlan& plan, const at::Tensor& previous_drawn,
                             const ParamStore& weights, const void* weights_address) {
  const std::int64_t count = plan.batch.size();
  const std::int64_t size = graph_batch(count);
  runner_.upload(runner_.padded(plan, size), previous_drawn);
  // Smaller graphs fit in the memory of a larger one only if that one is captured first.
  if (size > largest_batch_) {
    graphs_.clear();
    pool_ = gpu::backend().new_graph_pool();
    largest_batch_ = size;
  }
  most_kept_ = plan.most_kept();
  if (gpu::GraphPool::Graph& graph = graphs_[{size, weights_address, most_kept_}]) {
    graph();
  } else {
    compute(weights);
    graph = capture(weights);
  }
  const auto rows_of = [&](const at::Tensor& all) {
    return all.defined() ? all.narrow(0, 0, count) : all;
  };
  return {rows_of(output_.drawn), rows_of(output_.routing), rows_of(kept_[most_kept_])};
}

gpu::GraphPool::Graph DecodeGraphs::capture(const ParamStore& weights) try {
  // During a capture, LibTorch's allocator cannot free its cache to make room.
  release_cached_memory(runner_.device());
  return pool_->capture([&] { compute(weights); });
} catch (const std::exception& error) {
  if (is_out_of_memory(error)) throw;
  spdlog::error("{}", error.what());
  throw UserError(
      "a decode step could not be captured as a CUDA graph, and the server's log says why. Add "
      "cuda_graph to model.disable_kernels, to launch its kernels one by one");
}

void DecodeGraphs::compute(const ParamStore& weights) {
  const auto [drawn, routing, kept] =
      runner_.sample_tokens(weights.gather_head(), runner_.forward(weights, {}));
  copy_rows(drawn, output_.drawn);
  copy_rows(routing, output_.routing);
  copy_rows(kept, kept_[most_kept_]);
}

}  // namespace sluice
