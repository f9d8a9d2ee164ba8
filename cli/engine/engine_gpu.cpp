#include "cli/engine/engine_gpu.h"

#include <ATen/ops/empty.h>
#include <spdlog/spdlog.h>

#include "cli/engine/self_test.h"
#include "gpu/gpu.h"
#include "model/tensors/tensors.h"

namespace sluice {
namespace {

at::Device tested_device(int index, const Config& config, const ModelSpec& model) {
  gpu::backend().use(index);
  const at::TensorOptions options = compute_options(config.model.dtype, index);
  // An unusable GPU fails at this allocation, so that the self-test does not blame a kernel.
  static_cast<void>(at::empty({1}, options));
  run_self_test(model, config.scheduler.block_size, options,
                fmt::format("GPU {} ({})", index, gpu::backend().name_of(index)));
  return options.device();
}

}  // namespace

EngineGpu::EngineGpu(int index, const Config& config, const ModelSpec& model, double planned_bytes)
    : index_(index),
      meter_(tested_device(index, config, model)),
      planned_bytes_(static_cast<std::int64_t>(planned_bytes)) {}

void EngineGpu::use() const { gpu::backend().use(index_); }

void EngineGpu::log_peak() {
  const std::int64_t peak = meter_.peak();
  if (logged_bytes_.exchange(peak) >= peak) return;
  use();
  spdlog::info(
      "GPU memory has peaked at {} bytes, of {} planned. The allocator now holds {} that are "
      "unused, and the GPU has {} free",
      peak, planned_bytes_, meter_.unused(), gpu::backend().free_bytes());
}

void EngineGpu::log_resting() const {
  spdlog::info("between turns and steps, GPU memory rests at {} bytes", meter_.current());
}

}  // namespace sluice
