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
  for (const auto& [name, region] : layout.tensors) {
    const at::Tensor values = part_of(flat, slice_of(region));
    if (region.shape.size() == 2) values.normal_(0, model.init_deviation, generator);
    if (name.ends_with("norm.weight")) values.fill_(1);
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
  const TensorIndex model = checked(layout).tensors;
  const TensorIndex changes = index_model(adapters, trained_layout());
  const double scale = options.lora_config().value_or(LoraConfig()).scale();
  const File output(file, O_WRONLY | O_CREAT | O_TRUNC);
  for (const auto& [name, region] : layout.tensors) {
    const auto [lora_a, lora_b] = adapter_names(name);
    const at::Tensor merged =
        name.ends_with("weight") && changes.contains(lora_a)
            ? read_merged(model.at(name), {changes.at(lora_a), changes.at(lora_b), scale})
            : read_tensor(model.at(name)).to(at::kFloat);
    const Array<float> values(memory_of<float>(merged), nullptr);
    for (const Frame& piece : to_safetensors(layout.tensors, values, region.offset))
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
