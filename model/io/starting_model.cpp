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

// Draws the tensors in the layout's order from one generator, and keeps only the latest.
class RandomWeights {
 public:
  RandomWeights(Layout layout, double deviation, int seed)
      : layout_(std::move(layout)), deviation_(deviation), seed_(seed) {}

  void operator()(Slice slice, const at::Tensor& values) {
    for (const Layout::Named& tensor : layout_.tensors_in(slice)) {
      const Slice wanted = slice_of(tensor.region).within(slice);
      part_of(values, wanted.from(slice.begin))
          .copy_(
              part_of(drawn(&tensor - layout_.tensors.data()), wanted.from(tensor.region.offset)));
    }
  }

 private:
  const at::Tensor& drawn(std::int64_t index) {
    if (next_ > index + 1) next_ = 0;
    if (next_ == 0) generator_ = at::detail::createCPUGenerator(seed_);
    for (; next_ <= index; ++next_) {
      const Layout::Named& tensor = layout_.tensors[next_];
      latest_ = flat_zeros(element_count(tensor.region.shape), at::kFloat);
      if (tensor.initializer == Initializer::kNormal) latest_.normal_(0, deviation_, generator_);
      if (tensor.initializer == Initializer::kOnes) latest_.fill_(1);
      if (tensor.initializer == Initializer::kLogUniform)
        latest_.uniform_(0.01, 16, generator_).log_();
    }
    return latest_;
  }

  Layout layout_;
  double deviation_;
  int seed_;
  at::Generator generator_;
  std::int64_t next_ = 0;
  at::Tensor latest_;
};

// Initializes adapters as PEFT does. Each lora_b is zero, so the policy starts as the base model.
at::Tensor new_adapters(const Layout& layout, int seed) {
  at::Tensor flat = flat_zeros(layout.size, at::kFloat);
  const at::Generator generator = at::detail::createCPUGenerator(seed);
  for (int layer = 0; layer < std::ssize(layout.layers); ++layer) {
    const LayerWeights own = view_layer(layout, layer, flat, 0);
    for (const auto& [weight, bias, adapter] : own.all) {
      if (adapter.lora_b.empty()) continue;
      const double bound = 1 / std::sqrt(adapter.lora_a.size(1));
      adapter.lora_a.uniform_(-bound, bound, generator);
    }
  }
  return flat;
}

// Adds an adapter to the matrix that it adapts. All tensors are float32.
void merge_into(const at::Tensor& matrix, const Adapter<at::Tensor>& adapter, int rank) {
  const std::int64_t count = adapter.lora_a.size(0) / rank;
  const at::Tensor lora_a = adapter.lora_a.unflatten(0, {count, rank});
  const bool is_for_experts = count > std::ssize(adapter.lora_b);
  for (std::int64_t i = 0; i < count; ++i) {
    const at::Tensor lora_b =
        is_for_experts ? lora_b_by_expert(adapter.lora_b[0], count)[i] : adapter.lora_b[i];
    const std::int64_t row = is_for_experts ? i * lora_b.size(0) : adapter.first_rows[i];
    matrix.narrow(0, row, lora_b.size(0)).addmm_(lora_b, lora_a[i], 1, adapter.scale);
  }
}

}  // namespace

WeightReader StartingModel::trained() const {
  if (!adapters.empty()) return reader_of(adapters, trained_layout());
  if (options.lora_rank) {
    return [all = new_adapters(trained_layout(), seed)](Slice slice, const at::Tensor& values) {
      values.copy_(part_of(all, slice));
    };
  }
  if (options.init == Init::kPretrained) return stored();
  return RandomWeights(trained_layout(), spec.init_deviation, seed);
}

bool StartingModel::trained_is_bfloat16() const {
  const auto is_so = [](const auto& entry) { return entry.second.type == StoredType::kBfloat16; };
  return options.init == Init::kPretrained && !options.lora_rank && !has_adapter_config(folder) &&
         std::ranges::all_of(index_model(folder, trained_layout()), is_so);
}

WeightReader StartingModel::stored() const {
  const Layout layout(spec);
  StoredModel model = read_stored_model(folder, layout, fingerprint);
  if (model.fingerprint == fingerprint) return reader_of(std::move(model), layout);
  throw UserError("the model in {} has changed since the trial started", folder.string());
}

void StartingModel::write_merged(const fs::path& file) const {
  const Layout layout(spec);
  const Layout of_adapters = trained_layout();
  const auto read_unit = [](const WeightReader& read, Slice slice) {
    at::Tensor values = at::zeros({slice.size()}, at::kFloat);
    read(slice, values);
    return values;
  };
  const WeightReader read_model = stored();
  const WeightReader read_adapters = trained();
  const File output(file, O_WRONLY | O_CREAT | O_TRUNC);
  for (int unit = 0; unit < std::ssize(layout.units); ++unit) {
    const Slice slice = layout.units[unit].slice;
    const at::Tensor values = read_unit(read_model, slice);
    if (const int layer = unit - unit_of_layer(0); layer >= 0 && layer < spec.layer_count()) {
      const Slice own = of_adapters.units[unit].slice;
      const LayerWeights weights = view_layer(layout, layer, values, slice.begin);
      const LayerWeights changes =
          view_layer(of_adapters, layer, read_unit(read_adapters, own), own.begin);
      for (std::size_t i = 0; i < changes.all.size(); ++i) {
        if (changes.all[i].adapter.lora_b.empty()) continue;
        merge_into(weights.all[i].weight, changes.all[i].adapter, options.lora_rank.value_or(1));
      }
    }
    const Array<float> floats(memory_of<float>(values), nullptr);
    for (const Frame& piece : to_safetensors(layout.tensors, floats, slice.begin))
      output.write(piece.span());
  }
}

}  // namespace sluice
