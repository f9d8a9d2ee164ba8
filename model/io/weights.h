#pragma once

#include <ATen/core/Tensor.h>

#include "model/io/stored_model.h"
#include "model/spec/layout.h"
#include "runtime/os/files.h"

namespace sluice {

at::Tensor read_tensor(const StoredTensor& stored);  // On the host, in the type that it has.

at::Tensor read_merged(const StoredTensor& matrix, const StoredAdapter& adapter);  // In float32.

// Reads one slice of the flat tensor into `values`, of any device and type. Padding is left alone.
void load_weights(const StoredModel& model, const Layout& layout, Slice slice,
                  const at::Tensor& values);
// The same for a folder or file that Sluice wrote.
void load_weights(const fs::path& folder, const Layout& layout, Slice slice,
                  const at::Tensor& values);

}  // namespace sluice
