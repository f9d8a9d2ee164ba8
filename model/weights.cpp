#include "model/weights.h"

#include <ATen/ops/empty.h>

#include <utility>

#include "model/model_folder.h"
#include "model/tensors.h"

namespace sluice {
namespace {

at::ScalarType scalar_type(StoredType type) {
  if (type == StoredType::kFloat32) return at::kFloat;
  return type == StoredType::kFloat16 ? at::kHalf : at::kBFloat16;
}

}  // namespace

Weights::Weights(const Layout& layout, at::Tensor values, const std::optional<Weights>& base)
    : flat(std::move(values)),
      embedding(base ? base->embedding : view_of(flat, layout.embedding)),
      layers(base ? base->layers : std::vector<LayerWeights>(layout.layers.size())),
      final_norm(base ? base->final_norm : view_of(flat, layout.final_norm)),
      head(base ? base->head : view_of(flat, layout.head)) {
  INVARIANT(flat.numel() == layout.size);
  for (std::size_t index = 0; index < layers.size(); ++index) {
    for (std::size_t part = 0; part < kLayerPartCount; ++part) {
      if (const auto& region = layout.layers[index][part])
        layers[index][part] = view_of(flat, *region);
      const auto& [down, ups, scale] = layout.adapters[index][part];
      Adapter<at::Tensor>& adapter = layers[index].adapters[part];
      adapter = {view_of(flat, down), {}, scale};
      for (const Region& up : ups) adapter.ups.push_back(view_of(flat, up));
    }
  }
}

at::Tensor read_tensor(const StoredTensor& stored) {
  at::Tensor values = at::empty(stored.shape, scalar_type(stored.type));
  stored.read(memory_of<char>(values));
  return values;
}

at::Tensor read_merged(const StoredTensor& matrix, const StoredAdapter& adapter) {
  const auto read = [](const StoredTensor& stored) { return read_tensor(stored).to(at::kFloat); };
  return read(matrix).addmm_(read(adapter.up), read(adapter.down), 1, adapter.scale);
}

void load_weights(const fs::path& folder, const Layout& layout, Slice slice,
                  const at::Tensor& values) {
  load_weights(StoredModel{index_model(folder, layout), {}, ""}, layout, slice, values);
}

void load_weights(const StoredModel& model, const Layout& layout, Slice slice,
                  const at::Tensor& values) {
  for (const auto& [name, region] : layout.tensors) {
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
