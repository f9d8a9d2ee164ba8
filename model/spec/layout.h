#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/spec/architecture.h"
#include "model/spec/options.h"

namespace sluice {

using Shape = std::vector<std::int64_t>;
std::int64_t element_count(const Shape& shape);

// A tensor's place in the flat buffer of all weights, counted in elements.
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

// One layer's parameters, as their index in a LayerParameters.
enum LayerPart : std::uint8_t {
  kAttentionNorm,
  kQkv,
  kQkvBias,
  kQueryNorm,
  kKeyNorm,
  kOutput,
  kOutputBias,
  kMlpNorm,
  kGateUp,
  kGateUpBias,
  kDown,
  kDownBias,
  kLayerPartCount,
};
template <class T>
using LayerParameters = std::array<T, kLayerPartCount>;

// A matrix's LoRA adapter. Each module that the matrix joins, such as Q, K and V, has rows of
// `lora_a` and one of `lora_b`. A matrix without an adapter has none.
template <class T>
struct Adapter {
  T lora_a;               // [modules * rank, inputs]
  std::vector<T> lora_b;  // Each is [outputs, rank].
  double scale = 1;
};

// Where each parameter is in one flat buffer, so that publishing and the optimizer see one tensor.
// Q, K and V are adjacent, as are gate and up, which makes each set one product.
struct Layout {
  struct Named {
    std::string name;  // As in a Hugging Face checkpoint.
    Region region;
  };

  // Both halves of the buffer are padded with zeros to a multiple of this.
  static constexpr std::int64_t kPadding = 1024;

  // With an adaptation it has the adapters and nothing else, under PEFT's names.
  explicit Layout(const Architecture& model, const std::optional<LoraConfig>& lora_config = {});
  // Of any other network. It has only `tensors`, whose offsets it sets, and the sizes.
  explicit Layout(const std::vector<Named>& shapes);
  [[nodiscard]] Slice whole() const { return {0, size}; }

  Region embedding;
  std::vector<LayerParameters<std::optional<Region>>> layers;
  std::vector<LayerParameters<Adapter<Region>>> adapters;
  std::vector<std::int64_t> layer_starts;  // Of their matrices.
  Region final_norm;
  Region head;                   // The embedding's region if they are tied.
  std::vector<Named> tensors;    // In the order of their offsets.
  std::int64_t matrix_size = 0;  // Matrices come first. Norms and biases follow, and never decay.
  std::int64_t size = 0;
};

// The names of the `lora_a` and the `lora_b` that adapt the tensor `name`.
std::array<std::string, 2> adapter_names(const std::string& name);

}  // namespace sluice
