#pragma once

#include <spdlog/spdlog.h>

#include <memory>
#include <utility>

#include "cli/engine/engine_gpu.h"
#include "cli/engine/out_of_memory.h"
#include "runtime/actor/engine_traits.h"
#include "runtime/base/errors.h"

namespace sluice {

// Wraps an engine, which runs an actor's jobs, so that it is constructed and run on its GPU if it
// has one. Running out of memory becomes a UserError that gives `remedy`.
template <class Engine>
class OnDevice {
 public:
  static constexpr EngineTraits kTraits = Engine::kTraits;

  OnDevice(std::unique_ptr<EngineGpu> gpu, const char* remedy, auto make)
      : gpu_(std::move(gpu)), remedy_(remedy), engine_(perform(make)) {}

  auto run(const auto& job) {
    auto result = perform([&] { return engine_.run(job); });
    if (gpu_) gpu_->log_peak();
    return result;
  }
  [[nodiscard]] bool waits_in_collective() const { return engine_.waits_in_collective(); }
  [[nodiscard]] std::int64_t compute_progress() const { return engine_.compute_progress(); }

  [[nodiscard]] std::int64_t transfer_progress() const { return engine_.transfer_progress(); }

 private:
  [[nodiscard]] auto perform(auto work) const {
    try {
      if (gpu_) gpu_->use();
      return work();
    } catch (const std::exception& error) {
      if (!is_out_of_memory(error)) throw;
      spdlog::error("{}", error.what());
      throw UserError("out of memory. {}", remedy_);
    }
  }

  std::unique_ptr<EngineGpu> gpu_;
  const char* remedy_;
  Engine engine_;
};

}  // namespace sluice
