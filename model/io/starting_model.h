#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string>

#include "model/io/weights.h"
#include "model/spec/options.h"
#include "model/tensors/params.h"

namespace sluice {

// The weights that a trial (one training run) starts from. Reading them throws UserError if their
// files no longer match `fingerprint`.
struct StartingModel {
  ModelSpec spec;
  ModelOptions options;
  fs::path folder{};
  std::string fingerprint{};
  int seed = 0;
  fs::path adapters{};  // With LoRA, the file of adapters to start from, or empty for new adapters.

  [[nodiscard]] Layout trained_layout() const { return Layout(spec, options.lora_config()); }
  [[nodiscard]] WeightReader trained() const;
  [[nodiscard]] bool trained_is_bfloat16() const;

  // Reads the model in `folder`, which under LoRA is the frozen model.
  [[nodiscard]] WeightReader stored() const;
  // Writes the base model with `adapters` merged into it, in float32, one layer at a time.
  void write_merged(const fs::path& file) const;
};

}  // namespace sluice
