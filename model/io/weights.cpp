#include "model/io/weights.h"

#include <ATen/ops/empty.h>

#include "model/io/model_folder.h"
#include "model/tensors/tensors.h"

namespace sluice {
namespace {

at::ScalarType scalar_type(StoredType type) {
  if (type == StoredType::kFloat32) return at::kFloat;
  return type == StoredType::kFloat16 ? at::kHalf : at::kBFloat16;
}

}  // namespace

at::Tensor read_tensor(const StoredTensor& stored) {
  at::Tensor values = at::empty(stored.shape, scalar_type(stored.type));
  stored.read(memory_of<char>(values));
  return values;
}

at::Tensor read_merged(const StoredTensor& matrix, const StoredAdapter& adapter) {
  const auto read = [](const StoredTensor& stored) { return read_tensor(stored).to(at::kFloat); };
  return read(matrix).addmm_(read(adapter.lora_b), read(adapter.lora_a), 1, adapter.scale);
}

void load_weights(const fs::path& folder, const Layout& layout, Slice slice,
                  const at::Tensor& values) {
  load_weights(StoredModel{index_model(folder, layout), {}, ""}, layout, slice, values);
}

void load_weights(const StoredModel& model, const Layout& layout, Slice slice,
                  const at::Tensor& values) {
  for (const auto& [name, region, initializer] : layout.tensors) {
    const Slice wanted = slice_of(region).within(slice);
    if (wanted.size() == 0) continue;
    const StoredTensor& stored = model.tensors.at(name);
    const at::Tensor place = part_of(values, wanted.from(slice.begin));
    if (model.adapters.contains(name)) {
      const at::Tensor merged = read_merged(stored, model.adapters.at(name));
      place.copy_(part_of(merged.flatten(), wanted.from(region.offset)));
    } else if (place.is_cpu() && place.scalar_type() == scalar_type(stored.type) &&
               place.numel() == element_count(region.shape)) {
      stored.read(memory_of<char>(place));
    } else {
      place.copy_(part_of(read_tensor(stored).flatten(), wanted.from(region.offset)));
    }
  }
}

}  // namespace sluice
