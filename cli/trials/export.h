#pragma once

#include <functional>
#include <optional>

#include "cli/process/stop_requests.h"
#include "model/io/safetensors.h"
#include "rollout/trajectory.h"
#include "trial/folder.h"

namespace sluice {

// Writes a checkpoint as a model or an adapter for other tools. The weights file appears last,
// complete and verified, and replaces any earlier weights. Throws Damaged or another
// std::runtime_error.
class Export {
 public:
  // `meanwhile` is called often during an export, and may throw to cancel it.
  Export(const TrialFolder& trial, Step step, StopRequests& stop, std::function<void()> meanwhile);

  [[nodiscard]] bool has_adapter() const { return fs::exists(trial_.adapted_model()); }
  // Writes a model for `from_pretrained`, with any adapter merged. Without a `type`, the weights
  // are stored in float32, which loses nothing, and the config declares the starting model's type.
  void write_model(const fs::path& target, std::optional<StoredType> type = {}) const;
  // Writes the LoRA adapter in PEFT's format.
  void write_adapter(const fs::path& target, std::optional<StoredType> type = {}) const;

 private:
  void copy_weights(const fs::path& file) const;
  void merge_weights(const fs::path& file) const;

  const TrialFolder& trial_;
  fs::path checkpoint_;
  StopRequests& stop_;
  std::function<void()> meanwhile_;
};

// Exports the checkpoint that `--step` names, from a trial that may be running. Returns the
// checkpoint's step.
Step export_checkpoint(const TrialFolder& folder, const std::string& step, const fs::path& target,
                       bool adapter, std::optional<StoredType> type, StopRequests& stop);

}  // namespace sluice
