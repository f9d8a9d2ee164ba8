#pragma once

#include <spdlog/spdlog.h>

#include <optional>
#include <string_view>

#include "generation/runner.h"
#include "gpu/gpu.h"
#include "learner/trainer.h"
#include "runtime/errors.h"

namespace sluice {

// LibTorch's allocators, cuBLAS and NCCL each say it in their own way.
inline bool is_out_of_memory(const std::exception& error) {
  const auto says = [text = std::string_view(error.what())](const char* words) {
    return text.find(words) != std::string_view::npos;
  };
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr || says("out of memory") ||
         says("can't allocate memory") || says("ALLOC_FAILED");
}

// Makes an engine and runs its jobs, on its GPU if it has one. If memory runs out, says what to do.
template <class Engine>
class Placed {
 public:
  Placed(std::optional<int> gpu, const char* remedy, auto make)
      : gpu_(gpu), remedy_(remedy), engine_(perform(make)) {}

  auto run(const auto& job) {
    return perform([&] { return engine_.run(job); });
  }
  [[nodiscard]] bool waits_for_team() const
    requires std::is_same_v<Engine, Trainer>
  {
    return engine_.waits_for_team();
  }
  [[nodiscard]] std::int64_t compute_progress() const
    requires std::is_same_v<Engine, Trainer>
  {
    return engine_.compute_progress();
  }

  [[nodiscard]] std::int64_t transfer_progress() const
    requires std::is_same_v<Engine, Runner>
  {
    return engine_.transfer_progress();
  }

 private:
  [[nodiscard]] auto perform(auto work) const {
    try {
      if (gpu_) gpu::use(*gpu_);
      return work();
    } catch (const std::exception& error) {
      if (!is_out_of_memory(error)) throw;
      spdlog::error("{}", error.what());
      throw UserError("out of memory. {}", remedy_);
    }
  }

  std::optional<int> gpu_;
  const char* remedy_;
  Engine engine_;
};

}  // namespace sluice
