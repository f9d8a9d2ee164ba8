#pragma once

#include <ATen/core/Tensor.h>

#include "model/io/stored_model.h"
#include "model/spec/layout.h"
#include "runtime/os/files.h"

// Reads stored weights into LibTorch tensors, and merges any LoRA adapter that is stored with them.
namespace sluice {

// The result is on the host, in the stored dtype.
at::Tensor read_tensor(const StoredTensor& stored);

// Returns the matrix plus its adapter, in float32.
at::Tensor read_merged(const StoredTensor& matrix, const StoredAdapter& adapter);

// Reads one slice of the flat buffer of all weights into `values`, which may have any device and
// dtype. Padding is left unchanged.
void load_weights(const StoredModel& model, const Layout& layout, Slice slice,
                  const at::Tensor& values);
// Does the same for a folder or file that Sluice wrote.
void load_weights(const fs::path& folder, const Layout& layout, Slice slice,
                  const at::Tensor& values);

}  // namespace sluice
