#include "model/io/weights.h"

#include <ATen/ops/empty.h>

#include <fcntl.h>

#include "model/io/model_folder.h"
#include "model/tensors/tensors.h"

namespace sluice {
namespace {

at::ScalarType scalar_type(StoredType type) {
  if (type == StoredType::kFloat32) return at::kFloat;
  return type == StoredType::kFloat16 ? at::kHalf : at::kBFloat16;
}

// Fills `place` with a tensor's elements from index `first` on.
void read_elements(const StoredTensor& stored, std::int64_t first, const at::Tensor& place) {
  constexpr std::int64_t kValuesAtOnce = 1 << 22;
  const File file(stored.file, O_RDONLY);
  const at::ScalarType type = scalar_type(stored.type);
  const bool is_direct = place.is_cpu() && place.scalar_type() == type;
  for (const at::Tensor& piece : place.split(kValuesAtOnce)) {
    const at::Tensor buffer = is_direct ? piece : at::empty({piece.numel()}, type);
    file.read_at(stored.offset + (first * bytes_of(stored.type)), memory_of<char>(buffer));
    if (!is_direct) piece.copy_(buffer);
    first += piece.numel();
  }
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

WeightReader reader_of(const fs::path& folder, const Layout& layout) {
  return reader_of(StoredModel{index_model(folder, layout), {}, ""}, layout);
}

WeightReader reader_of(StoredModel model, Layout layout) {
  return [model = std::move(model), layout = std::move(layout)](Slice slice,
                                                                const at::Tensor& values) {
    for (const Layout::Named& tensor : layout.tensors_in(slice)) {
      const Slice wanted = slice_of(tensor.region).within(slice);
      const Slice elements = wanted.from(tensor.region.offset);
      const StoredTensor& stored = model.tensors.at(tensor.name);
      const at::Tensor place = part_of(values, wanted.from(slice.begin));
      if (const auto adapter = model.adapters.find(tensor.name); adapter != model.adapters.end()) {
        place.copy_(part_of(read_merged(stored, adapter->second).flatten(), elements));
      } else {
        read_elements(stored, elements.begin, place);
      }
    }
  };
}

}  // namespace sluice
