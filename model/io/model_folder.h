#pragma once

#include <string>

#include "model/io/safetensors.h"
#include "model/spec/layout.h"
#include "runtime/os/files.h"

namespace sluice {

inline constexpr auto kWeightsFile = "model.safetensors";
inline constexpr auto kAdapterFile = "adapter_model.safetensors";

// Finds a model's tensors, in one file or in shards. `folder` may also be that one file. Throws
// UserError unless they are just those of `layout`, in its shapes: a tensor that went unused would
// mean another model than the one meant.
TensorIndex index_model(const fs::path& folder, const Layout& layout);

}  // namespace sluice
