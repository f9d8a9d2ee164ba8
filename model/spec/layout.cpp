#include "model/spec/layout.h"

#include <fmt/format.h>

#include <functional>
#include <numeric>

#include "runtime/base/number.h"

namespace sluice {
namespace {

constexpr std::int64_t kAlignment = 64;

void pad(Layout& layout, std::int64_t multiple) { layout.size = round_up(layout.size, multiple); }

// Appends a parameter's parts one below the other, and returns the region of them all.
Region append(Layout& layout, const std::string& prefix, const ParamSpec& param) {
  pad(layout, kAlignment);
  Region whole{layout.size, {0}};
  whole.shape.insert(whole.shape.end(), param.row.begin(), param.row.end());
  for (const ParamSpec::Part& part : param.parts) {
    Region region{layout.size, whole.shape};
    region.shape[0] = part.rows;
    whole.shape[0] += part.rows;
    layout.size += element_count(region.shape);
    layout.tensors.push_back(
        {prefix + part.module + param.suffix, region, param.initializer, part.sections});
  }
  return whole;
}

constexpr auto kAdapted = "base_model.model.";
constexpr auto kLoraASuffix = ".lora_A.weight";
constexpr auto kLoraBSuffix = ".lora_B.weight";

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
  std::vector<ParamSpec::Part> adapted;
  Shape first_rows;
  for (std::int64_t row = 0; const ParamSpec::Part& part : matrix.parts) {
    if (lora.targets.empty() || lora.targets.contains(target_name(part.module))) {
      adapted.push_back(part);
      first_rows.push_back(row);
    }
    row += part.rows;
  }
  if (adapted.empty()) return {};
  std::int64_t rank = lora.rank;
  if (matrix.kind == ParamSpec::kExperts) {
    ParamSpec::Part fused{matrix.peft_module, 0};
    for (const auto& part : std::span(matrix.parts).first(matrix.parts.size() / matrix.experts))
      fused.rows += fused.sections.emplace_back(part.rows);
    adapted = {fused};
    first_rows = {0};
    rank *= matrix.experts;
  }
  ParamSpec lora_a{.parts = adapted, .row = matrix.row, .suffix = kLoraASuffix};
  for (ParamSpec::Part& part : lora_a.parts) part = {part.module, rank};
  Adapter<Region> adapter{append(layout, prefix, lora_a), {}, lora.scale(), first_rows};
  for (const ParamSpec::Part& part : adapted) {
    adapter.lora_b.push_back(
        append(layout, prefix, {.parts = {part}, .row = {rank}, .suffix = kLoraBSuffix}));
  }
  return adapter;
}

void append_layer(Layout& layout, const LayerParams<ParamSpec>& specs,
                  const std::optional<LoraConfig>& lora) {
  const std::string prefix =
      fmt::format("{}{}.", lora ? adapter_prefix(layout.names) : layout.names.body + "layers.",
                  layout.layers.size());
  std::vector<Param<Region>> params(specs.all.size());
  const auto append_matrices = [&] {
    for (std::size_t i = 0; i < params.size(); ++i) {
      const ParamSpec& spec = specs.all[i];
      if (spec.kind == ParamSpec::kAbsent || spec.kind == ParamSpec::kSmall) continue;
      if (!lora) {
        params[i].weight = append(layout, prefix, spec);
      } else if (spec.kind != ParamSpec::kGating) {
        params[i].adapter = append_adapter(layout, prefix, spec, *lora);
      }
    }
  };
  const auto append_vectors = [&] {
    for (std::size_t i = 0; i < params.size() && !lora; ++i) {
      const ParamSpec& spec = specs.all[i];
      if (spec.kind == ParamSpec::kSmall) params[i].weight = append(layout, prefix, spec);
      if (!spec.has_bias) continue;
      params[i].bias =
          append(layout, prefix,
                 {.parts = spec.parts, .initializer = Initializer::kZeros, .suffix = ".bias"});
    }
  };
  append_unit(layout, append_matrices, append_vectors);
  layout.layers.push_back({params, specs.ffn_start});
}

}  // namespace

std::int64_t element_count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies<>());
}

std::set<std::string> target_names(const ModelSpec& model) {
  std::set<std::string> names;
  for (const LayerSpec& layer : model.layers) {
    for (const ParamSpec& param : params_of(layer, model.hidden).all) {
      if (param.kind != ParamSpec::kLinear && param.kind != ParamSpec::kExperts) continue;
      for (const ParamSpec::Part& part : param.parts) names.insert(target_name(part.module));
    }
  }
  return names;
}

std::string adapter_prefix(const TensorNames& names) {
  return kAdapted + names.loaded_body + "layers.";
}

std::array<std::string, 2> adapter_names(const std::string& name, const TensorNames& names) {
  std::string module = name.substr(0, name.rfind('.'));
  if (module.starts_with(names.body)) module.replace(0, names.body.size(), names.loaded_body);
  return {kAdapted + module + kLoraASuffix, kAdapted + module + kLoraBSuffix};
}

Layout::Layout(const std::vector<Named>& shapes) {
  const auto append_all = [&](std::size_t dimensions) {
    for (const Named& tensor : shapes) {
      if (tensor.region.shape.size() != dimensions) continue;
      pad(*this, kAlignment);
      tensors.push_back({tensor.name, {size, tensor.region.shape}});
      size += element_count(tensor.region.shape);
    }
  };
  append_unit(*this, [&] { append_all(2); }, [&] { append_all(1); });
  pad_last_unit(*this);
}

std::span<const Layout::Named> Layout::tensors_in(Slice slice) const {
  if (slice.size() == 0) return {};
  const auto ends_before = [&](const Named& each) {
    return slice_of(each.region).end <= slice.begin;
  };
  const auto begins_before_end = [&](const Named& each) { return each.region.offset < slice.end; };
  return {std::ranges::partition_point(tensors, ends_before),
          std::ranges::partition_point(tensors, begins_before_end)};
}

// With LoRA the embedding and the head are frozen, so their units are empty.
Layout::Layout(const ModelSpec& model, const std::optional<LoraConfig>& lora_config)
    : names(model.names) {
  if (lora_config) {
    // A multimodal model's exported adapters have a second copy, under the text-only class's names.
    names.untrained.clear();
    if (names.loaded_body != TensorNames().loaded_body) names.untrained = {adapter_prefix({})};
  }
  const auto unless_lora = [&](const ParamSpec& param) {
    return lora_config ? Region() : append(*this, "", param);
  };
  const auto token_table = [&](const std::string& module) {
    return unless_lora({.parts = {{module, model.vocabulary}}, .row = {model.hidden}});
  };
  const ParamSpec norm{.parts = {{names.body + "norm", model.hidden}},
                       .initializer = initializer_of(model.final_norm)};
  append_unit(*this, [&] { embedding = token_table(names.body + "embed_tokens"); }, [] {});
  for (const LayerSpec& layer : model.layers)
    append_layer(*this, params_of(layer, model.hidden), lora_config);
  append_unit(
      *this, [&] { head = model.tied ? embedding : token_table(names.head); },
      [&] { final_norm = unless_lora(norm); });
  pad_last_unit(*this);
}

}  // namespace sluice
