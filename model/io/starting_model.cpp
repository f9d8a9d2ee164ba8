#include "model/io/starting_model.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/zeros.h>
#include <fcntl.h>

#include <algorithm>
#include <cmath>

#include "model/io/model_folder.h"
#include "model/tensors/flat_zeros.h"
#include "model/tensors/tensors.h"

namespace sluice {
namespace {

at::Tensor random_weights(const ModelSpec& model, const Layout& layout, int seed) {
  at::Tensor flat = at::zeros({layout.size}, at::kFloat);
  const at::Generator generator = at::detail::createCPUGenerator(seed);
  for (const auto& [name, region, initializer] : layout.tensors) {
    const at::Tensor values = part_of(flat, slice_of(region));
    if (initializer == Initializer::kNormal) values.normal_(0, model.init_deviation, generator);
    if (initializer == Initializer::kOnes) values.fill_(1);
    if (initializer == Initializer::kLogUniform) values.uniform_(0.01, 16, generator).log_();
  }
  return flat;
}

// Initializes adapters as PEFT does. Each lora_b is zero, so the policy starts as the base model.
at::Tensor new_adapters(const Layout& layout, int seed) {
  const ReplicatedParams weights(layout, at::zeros({layout.size}, at::kFloat));
  const at::Generator generator = at::detail::createCPUGenerator(seed);
  for (int layer = 0; layer < std::ssize(layout.layers); ++layer) {
    const LayerWeights own = weights.gather_layer(layer);
    for (const auto& [weight, bias, adapter] : own.all) {
      if (adapter.lora_b.empty()) continue;
      const double bound = 1 / std::sqrt(adapter.lora_a.size(1));
      adapter.lora_a.uniform_(-bound, bound, generator);
    }
  }
  return weights.flat();
}

// Adds an adapter to the matrix that it adapts. All tensors are float32.
void merge_into(const at::Tensor& matrix, const Adapter<at::Tensor>& adapter, int rank) {
  const std::int64_t count = adapter.lora_a.size(0) / rank;
  const at::Tensor lora_a = adapter.lora_a.unflatten(0, {count, rank});
  const bool is_for_experts = count > std::ssize(adapter.lora_b);
  std::int64_t row = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const at::Tensor lora_b =
        is_for_experts ? lora_b_by_expert(adapter.lora_b[0], count)[i] : adapter.lora_b[i];
    matrix.narrow(0, row, lora_b.size(0)).addmm_(lora_b, lora_a[i], 1, adapter.scale);
    row += lora_b.size(0);
  }
}

}  // namespace

at::Tensor StartingModel::trained(Slice slice, const at::TensorOptions& like) const {
  const Layout layout = trained_layout();
  if (options.init == Init::kPretrained && !options.lora_rank) return stored(layout, slice, like);
  if (!adapters.empty()) {
    at::Tensor values = flat_zeros(slice.size(), like);
    load_weights(adapters, layout, slice, values);
    return values;
  }
  const at::Tensor all =
      options.lora_rank ? new_adapters(layout, seed) : random_weights(spec, layout, seed);
  return part_of(all, slice).to(like, /*non_blocking=*/false, /*copy=*/slice.size() < layout.size);
}

bool StartingModel::trained_is_bfloat16() const {
  const auto is_so = [](const auto& entry) { return entry.second.type == StoredType::kBfloat16; };
  return options.init == Init::kPretrained && !options.lora_rank && !has_adapter_config(folder) &&
         std::ranges::all_of(index_model(folder, trained_layout()), is_so);
}

std::optional<ReplicatedParams> StartingModel::frozen(const at::TensorOptions& like) const {
  if (!options.lora_rank) return std::nullopt;
  const Layout layout(spec);
  return ReplicatedParams(layout, stored(layout, layout.whole(), like));
}

void StartingModel::write_merged(const fs::path& file) const {
  const Layout layout(spec);
  const StoredModel model = checked(layout);
  const Layout of_adapters = trained_layout();
  const ReplicatedParams changes(of_adapters, trained(of_adapters.whole(), at::kFloat));
  const File output(file, O_WRONLY | O_CREAT | O_TRUNC);
  for (int unit = 0; unit < std::ssize(layout.units); ++unit) {
    const Slice slice = layout.units[unit].slice;
    const at::Tensor values = at::zeros({slice.size()}, at::kFloat);
    load_weights(model, layout, slice, values);
    if (const int layer = unit - unit_of_layer(0); layer >= 0 && layer < spec.layer_count()) {
      const LayerWeights own = changes.gather_layer(layer);
      for (std::size_t i = 0; i < own.all.size(); ++i) {
        if (own.all[i].adapter.lora_b.empty()) continue;
        const Region& matrix = layout.layers[layer].all[i].weight;
        merge_into(view_of(values, {matrix.offset - slice.begin, matrix.shape}), own.all[i].adapter,
                   options.lora_rank.value_or(1));
      }
    }
    const Array<float> floats(memory_of<float>(values), nullptr);
    for (const Frame& piece : to_safetensors(layout.tensors, floats, slice.begin))
      output.write(piece.span());
  }
}

StoredModel StartingModel::checked(const Layout& layout) const {
  StoredModel model = read_stored_model(folder, layout, fingerprint);
  if (model.fingerprint == fingerprint) return model;
  throw UserError("model.path: {} has changed since the trial started", folder.string());
}

at::Tensor StartingModel::stored(const Layout& layout, Slice slice,
                                 const at::TensorOptions& like) const {
  at::Tensor values = flat_zeros(slice.size(), like);
  load_weights(checked(layout), layout, slice, values);
  return values;
}

}  // namespace sluice
