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
  [[nodiscard]] at::Tensor trained(Slice slice, const at::TensorOptions& like) const;
  [[nodiscard]] bool trained_is_bfloat16() const;

  // Returns the frozen base model under LoRA, and otherwise nothing.
  [[nodiscard]] std::optional<ReplicatedParams> frozen(const at::TensorOptions& like) const;
  // Writes the base model with `adapters` merged into it, in float32, one layer at a time.
  void write_merged(const fs::path& file) const;

 private:
  [[nodiscard]] StoredModel checked(const Layout& layout) const;
  [[nodiscard]] at::Tensor stored(const Layout& layout, Slice slice,
                                  const at::TensorOptions& like) const;
};

}  // namespace sluice
