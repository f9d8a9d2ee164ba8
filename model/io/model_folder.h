#pragma once

#include <string>

#include "model/io/safetensors.h"
#include "model/spec/layout.h"
#include "runtime/os/files.h"

// Finds the weights in a Hugging Face model folder.
namespace sluice {

inline constexpr auto kWeightsFile = "model.safetensors";
inline constexpr auto kAdapterFile = "adapter_model.safetensors";

// Indexes a model's tensors, in one file or in shards. `folder` may also name that one file. Throws
// UserError unless the tensors match `layout` exactly in names and shapes, since an unused tensor
// would mean a different model from the one intended.
TensorIndex index_model(const fs::path& folder, const Layout& layout);

}  // namespace sluice
