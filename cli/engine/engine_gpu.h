#pragma once

#include <atomic>
#include <cstdint>

#include "actors/config/config.h"
#include "model/spec/model_spec.h"
#include "model/tensors/gpu_memory.h"

namespace sluice {

// The GPU that a learner or a generation server computes on, with a meter of its memory use.
class EngineGpu {
 public:
  // Runs the kernels' self-test, and throws UserError if the test fails.
  EngineGpu(int index, const Config& config, const ModelSpec& model, double planned_bytes);

  void use() const;  // Makes this GPU the calling thread's current device.
  // Logs the peak memory of this process's tensors beside the planned amount, if the peak has
  // risen.
  void log_peak();
  void log_resting() const;  // Logs the memory that this process's tensors take right now.

 private:
  int index_;
  GpuMemoryMeter meter_;
  std::int64_t planned_bytes_;
  std::atomic<std::int64_t> logged_bytes_ = 0;
};

}  // namespace sluice
