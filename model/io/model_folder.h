#pragma once

#include <string>

#include "model/io/safetensors.h"
#include "model/spec/layout.h"
#include "runtime/os/files.h"

// Finds the weights in a Hugging Face model folder.
namespace sluice {

inline constexpr auto kWeightsFile = "model.safetensors";
inline constexpr auto kAdapterFile = "adapter_model.safetensors";

// Indexes a model's tensors, in one file or in shards, under the names that `layout` gives them.
// `folder` may also name that one file. Throws UserError unless the tensors match `layout` exactly
// in names and shapes, since an unused tensor would mean a different model from the one intended.
// Only the tensors that `index_untrained` returns are exempt.
TensorIndex index_model(const fs::path& folder, const Layout& layout);

// Indexes the tensors that text does not use, such as those of a vision tower.
TensorIndex index_untrained(const fs::path& folder, const TensorNames& names);

}  // namespace sluice
