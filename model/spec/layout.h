#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/spec/layer_params.h"
#include "model/spec/model_spec.h"
#include "model/spec/options.h"

namespace sluice {

using Shape = std::vector<std::int64_t>;
std::int64_t element_count(const Shape& shape);

// A tensor's position in the flat buffer of all weights, counted in elements.
struct Region {
  std::int64_t offset = 0;
  Shape shape;
};

// Elements of the flat buffer, from `begin` up to `end`.
struct Slice {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  [[nodiscard]] std::int64_t size() const { return end - begin; }
  [[nodiscard]] Slice within(Slice other) const {
    return {std::clamp(begin, other.begin, other.end), std::clamp(end, other.begin, other.end)};
  }
  [[nodiscard]] Slice from(std::int64_t origin) const { return {begin - origin, end - origin}; }
};
inline Slice slice_of(const Region& region) {
  return {region.offset, region.offset + element_count(region.shape)};
}

// A matrix's LoRA adapter. Each adapted module that the matrix stacks, such as Q, K and V, has some
// rows of `lora_a` and one entry of `lora_b`. If the matrix has no adapter, `lora_b` is empty.
//
// The adapters of all experts of a matrix are one Adapter, in PEFT's form: `lora_a` is [experts *
// rank, inputs], and the one `lora_b` is [outputs, rank * experts], with the expert varying
// fastest.
template <class T>
struct Adapter {
  T lora_a{};               // [modules * rank, inputs]
  std::vector<T> lora_b{};  // Each is [outputs, rank].
  double scale = 1;
  Shape first_rows{};  // Where each adapted module starts among the matrix's rows.
};

// The parts of one ParamSpec. A part that is absent is a Region without a shape, or an undefined
// tensor.
template <class T>
struct Param {
  T weight{};
  T bias{};
  Adapter<T> adapter{};
};

// A unit is parameters that are used together, and so stored together: the embedding, one layer, or
// the head.
struct ParamUnit {
  Slice slice;
  Slice matrices;  // The matrices come first. Norms and biases follow, and have no weight decay.
};

// Says where each parameter lies in one flat buffer, which is a sequence of units.
struct Layout {
  struct Named {
    std::string name;  // The tensor's name in a Hugging Face checkpoint.
    Region region;
    Initializer initializer = Initializer::kNormal;
    Shape sections{};  // As in ParamSpec::Part.
  };

  // The buffer is padded with zeros to a multiple of this.
  static constexpr std::int64_t kPadding = 1024;

  // With a LoRA config, the layout has the adapters and nothing else, under PEFT's names.
  explicit Layout(const ModelSpec& model, const std::optional<LoraConfig>& lora_config = {});
  // Lays out any other network as one unit. It has no embedding, layers or head.
  explicit Layout(const std::vector<Named>& shapes);
  [[nodiscard]] Slice whole() const { return {0, size}; }
  // Returns the tensors that lie in the slice, wholly or in part.
  [[nodiscard]] std::span<const Named> tensors_in(Slice slice) const;

  Region embedding;
  std::vector<LayerParams<Param<Region>>> layers;
  Region final_norm;
  Region head;                 // This is the embedding's region if the two are tied.
  std::vector<Named> tensors;  // Every tensor, in the order of their offsets.
  // A language model's units are the embedding, each layer, and the head. They cover the buffer.
  std::vector<ParamUnit> units;
  std::int64_t size = 0;
  TensorNames names;
};

inline int unit_of_layer(int layer) { return layer + 1; }

// Returns the names by which model.lora_targets can choose this model's modules.
std::set<std::string> target_names(const ModelSpec& model);

// Returns what the name of every adapter starts with in PEFT's files, up to the layer's number.
std::string adapter_prefix(const TensorNames& names);

// Returns PEFT's names for the `lora_a` and the `lora_b` that adapt the tensor `name`.
std::array<std::string, 2> adapter_names(const std::string& name, const TensorNames& names);

}  // namespace sluice
