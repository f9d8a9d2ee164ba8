#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string>

#include "model/io/weights.h"
#include "model/spec/options.h"
#include "model/tensors/params.h"

namespace sluice {

// The weights that a trial starts from. To read them throws UserError if their files have changed.
struct StartingModel {
  ModelSpec spec;
  ModelOptions options;
  fs::path folder{};
  std::string fingerprint{};
  int seed = 0;
  fs::path adapters{};  // With LoRA, the file of those to start from. Otherwise they are new.

  [[nodiscard]] Layout trained_layout() const { return Layout(spec, options.lora_config()); }
  [[nodiscard]] at::Tensor trained(Slice slice, const at::TensorOptions& like) const;
  [[nodiscard]] bool trained_is_bfloat16() const;

  // With LoRA, the model that stays as it is.
  [[nodiscard]] std::optional<ReplicatedParams> frozen(const at::TensorOptions& like) const;
  // Writes that with `adapters` added to it, in float32, a tensor at a time.
  void write_merged(const fs::path& file) const;

 private:
  [[nodiscard]] StoredModel checked(const Layout& layout) const;
  [[nodiscard]] at::Tensor stored(const Layout& layout, Slice slice,
                                  const at::TensorOptions& like) const;
};

}  // namespace sluice
