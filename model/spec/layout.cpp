#include "model/spec/layout.h"

#include <fmt/format.h>

#include <functional>
#include <numeric>

#include "runtime/base/number.h"

namespace sluice {
namespace {

constexpr std::int64_t kAlignment = 64;

using Modules = std::vector<ParamSpec::Module>;

void pad(Layout& layout, std::int64_t multiple) { layout.size = round_up(layout.size, multiple); }

// Appends tensors one below the other, and returns the region of them all. `row` is the shape of a
// row: one width for a matrix, nothing for a vector.
Region append(Layout& layout, const std::string& prefix, const Modules& parts, const char* suffix,
              const Shape& row) {
  pad(layout, kAlignment);
  Region whole{layout.size, {0}};
  whole.shape.insert(whole.shape.end(), row.begin(), row.end());
  for (const ParamSpec::Module& part : parts) {
    Region region{layout.size, whole.shape};
    region.shape[0] = part.rows;
    whole.shape[0] += part.rows;
    layout.size += element_count(region.shape);
    layout.tensors.push_back({fmt::format("{}{}.{}", prefix, part.name, suffix), region});
  }
  return whole;
}

constexpr auto kAdapted = "base_model.model.";
constexpr auto kLoraASuffix = "lora_A.weight";
constexpr auto kLoraBSuffix = "lora_B.weight";

// Makes a unit of whatever the two functions append.
void append_unit(Layout& layout, const auto& append_matrices, const auto& append_vectors) {
  const std::int64_t begin = layout.size;
  append_matrices();
  pad(layout, kAlignment);
  const Slice matrices{begin, layout.size};
  append_vectors();
  pad(layout, kAlignment);
  layout.units.push_back({{begin, layout.size}, matrices});
}

void pad_last_unit(Layout& layout) {
  pad(layout, Layout::kPadding);
  layout.units.back().slice.end = layout.size;
}

Adapter<Region> append_adapter(Layout& layout, const std::string& prefix, const ParamSpec& matrix,
                               const LoraConfig& lora) {
  Modules narrow = matrix.modules;
  for (ParamSpec::Module& module : narrow) module.rows = lora.rank;
  Adapter<Region> adapter{
      append(layout, prefix, narrow, kLoraASuffix, {matrix.inputs}), {}, lora.scale()};
  for (const ParamSpec::Module& module : matrix.modules)
    adapter.lora_b.push_back(append(layout, prefix, {module}, kLoraBSuffix, {lora.rank}));
  return adapter;
}

void append_layer(Layout& layout, const LayerParams<ParamSpec>& specs,
                  const std::optional<LoraConfig>& lora) {
  const std::string prefix = fmt::format("model.layers.{}.", layout.layers.size());
  std::vector<Param<Region>> params(specs.all.size());
  const auto append_matrices = [&] {
    for (std::size_t i = 0; i < params.size(); ++i) {
      const ParamSpec& spec = specs.all[i];
      if (!spec.is_matrix()) continue;
      if (lora) {
        params[i].adapter = append_adapter(layout, kAdapted + prefix, spec, *lora);
      } else {
        params[i].weight = append(layout, prefix, spec.modules, "weight", {spec.inputs});
      }
    }
  };
  const auto append_vectors = [&] {
    for (std::size_t i = 0; i < params.size() && !lora; ++i) {
      const ParamSpec& spec = specs.all[i];
      if (!spec.is_matrix()) params[i].weight = append(layout, prefix, spec.modules, "weight", {});
      if (spec.has_bias) params[i].bias = append(layout, prefix, spec.modules, "bias", {});
    }
  };
  append_unit(layout, append_matrices, append_vectors);
  layout.layers.push_back({params, specs.mixer_count});
}

}  // namespace

std::int64_t element_count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies<>());
}

std::array<std::string, 2> adapter_names(const std::string& name) {
  const std::string module = kAdapted + name.substr(0, name.rfind('.') + 1);
  return {module + kLoraASuffix, module + kLoraBSuffix};
}

Layout::Layout(const std::vector<Named>& shapes) {
  const auto append_all = [&](std::size_t dimensions) {
    for (const auto& [name, region] : shapes) {
      if (region.shape.size() != dimensions) continue;
      pad(*this, kAlignment);
      tensors.push_back({name, {size, region.shape}});
      size += element_count(region.shape);
    }
  };
  append_unit(*this, [&] { append_all(2); }, [&] { append_all(1); });
  pad_last_unit(*this);
}

// With LoRA the embedding and the head are frozen, so their units are empty.
Layout::Layout(const ModelSpec& model, const std::optional<LoraConfig>& lora_config) {
  const auto append_frozen_by_lora = [&](const char* module, std::int64_t rows, const Shape& row) {
    return lora_config ? Region() : append(*this, "", {{module, rows}}, "weight", row);
  };
  const auto token_table = [&](const char* module) {
    return append_frozen_by_lora(module, model.vocabulary, {model.hidden});
  };
  append_unit(*this, [&] { embedding = token_table("model.embed_tokens"); }, [] {});
  for (const LayerSpec& layer : model.layers)
    append_layer(*this, params_of(layer, model.hidden), lora_config);
  append_unit(
      *this, [&] { head = model.tied ? embedding : token_table("lm_head"); },
      [&] { final_norm = append_frozen_by_lora("model.norm", model.hidden, {}); });
  pad_last_unit(*this);
}

}  // namespace sluice
