#pragma once

#include <atomic>
#include <cstdint>

#include "actors/config/config.h"
#include "model/spec/model_spec.h"
#include "model/tensors/gpu_memory.h"

namespace sluice {

// The GPU of a learner or a server.
class EngineGpu {
 public:
  // Runs the self-test, and throws UserError if that fails.
  EngineGpu(int index, const Config& config, const ModelSpec& model, double planned_bytes);

  void use() const;  // On the calling thread.
  // Logs the peak of the process's tensors beside the plan, if the peak has risen.
  void log_peak();

 private:
  int index_;
  GpuMemoryMeter meter_;
  std::int64_t planned_bytes_;
  std::atomic<std::int64_t> logged_bytes_ = 0;
};

}  // namespace sluice
