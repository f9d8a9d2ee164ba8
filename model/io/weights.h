#pragma once

#include <ATen/core/Tensor.h>

#include <functional>

#include "model/io/stored_model.h"
#include "model/spec/layout.h"
#include "runtime/os/files.h"

// Reads stored weights into LibTorch tensors, and merges any LoRA adapter that is stored with them.
namespace sluice {

// The result is on the host, in the stored dtype.
at::Tensor read_tensor(const StoredTensor& stored);

// Returns the matrix plus its adapter, in float32.
at::Tensor read_merged(const StoredTensor& matrix, const StoredAdapter& adapter);

// Reads one slice of the flat buffer of all weights into a tensor, which may have any device and
// dtype. Padding is left unchanged. A reader holds at most one of the model's tensors at a time,
// and is fastest if the slices come in ascending order.
using WeightReader = std::function<void(Slice, const at::Tensor&)>;

WeightReader reader_of(StoredModel model, Layout layout);
// Does the same for a folder or file that Sluice wrote.
WeightReader reader_of(const fs::path& folder, const Layout& layout);

}  // namespace sluice
