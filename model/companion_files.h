#pragma once

#include "runtime/files.h"

namespace sluice {

// With float32 weights added, `target` is then a model that `from_pretrained` loads. It is durable.
void copy_all_but_weights(const fs::path& source, const fs::path& target);

}  // namespace sluice
