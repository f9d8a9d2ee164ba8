#pragma once

#include <spdlog/spdlog.h>

#include <list>
#include <utility>

#include "cli/engine/engine_gpu.h"
#include "generation/jobs.h"
#include "gpu/out_of_memory.h"
#include "learner/jobs.h"
#include "runtime/actor/engine_traits.h"
#include "runtime/base/errors.h"

namespace sluice {

// Wraps an engine, which runs an actor's jobs, so that it is constructed and run on its GPUs if
// it has any. Running out of memory becomes a UserError that gives `remedy`.
template <class Engine>
class OnDevice {
 public:
  static constexpr EngineTraits kTraits = Engine::kTraits;

  OnDevice(std::list<EngineGpu> gpus, const char* remedy, auto make)
      : gpus_(std::move(gpus)), remedy_(remedy), engine_(perform(make)) {}

  auto run(const auto& job) {
    auto result = perform([&] { return engine_.run(job); });
    for (EngineGpu& gpu : gpus_) gpu.log_peak();
    using Result = decltype(result);
    if constexpr (std::is_same_v<Result, Updated> || std::is_same_v<Result, MemoryFreed>) {
      if (!gpus_.empty() && !std::exchange(has_rested_, true)) gpus_.front().log_resting();
    }
    return result;
  }
  [[nodiscard]] bool waits_in_collective() const { return engine_.waits_in_collective(); }
  [[nodiscard]] std::int64_t compute_progress() const { return engine_.compute_progress(); }

  [[nodiscard]] std::int64_t transfer_progress() const { return engine_.transfer_progress(); }

 private:
  [[nodiscard]] auto perform(auto work) const {
    try {
      if (!gpus_.empty()) gpus_.front().use();
      return work();
    } catch (const std::exception& error) {
      if (!is_out_of_memory(error)) throw;
      spdlog::error("{}", error.what());
      throw UserError("out of memory. {}", remedy_);
    }
  }

  std::list<EngineGpu> gpus_;
  bool has_rested_ = false;
  const char* remedy_;
  Engine engine_;
};

}  // namespace sluice
