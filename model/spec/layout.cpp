#include "model/spec/layout.h"

#include <fmt/format.h>

#include <functional>
#include <numeric>

#include "runtime/base/number.h"

namespace sluice {
namespace {

constexpr std::int64_t kAlignment = 64;

struct Rows {
  const char* module;
  std::int64_t count;
};

void pad(Layout& layout, std::int64_t multiple) { layout.size = round_up(layout.size, multiple); }

// Appends tensors one below the other, and returns the region of them all. `row` is the shape of a
// row: one width for a matrix, nothing for a vector.
Region append(Layout& layout, const std::string& prefix, const std::vector<Rows>& parts,
              const char* suffix, const Shape& row) {
  pad(layout, kAlignment);
  Region whole{layout.size, {0}};
  whole.shape.insert(whole.shape.end(), row.begin(), row.end());
  for (const Rows& part : parts) {
    Region region{layout.size, whole.shape};
    region.shape[0] = part.count;
    whole.shape[0] += part.count;
    layout.size += element_count(region.shape);
    layout.tensors.push_back({fmt::format("{}{}.{}", prefix, part.module, suffix), region});
  }
  return whole;
}

constexpr auto kAdapted = "base_model.model.";
constexpr auto kLoraASuffix = "lora_A.weight";
constexpr auto kLoraBSuffix = "lora_B.weight";

struct Linear {
  LayerPart weight;
  LayerPart bias;
  bool biased;
  std::int64_t inputs;
  std::vector<Rows> outputs;
};

std::array<Linear, 4> linears_of(const Architecture& model) {
  const std::int64_t queries = model.heads * model.head_dim;
  const std::int64_t keys = model.kv_heads * model.head_dim;
  return {
      {{kQkv,
        kQkvBias,
        model.qkv_bias,
        model.hidden,
        {{"self_attn.q_proj", queries}, {"self_attn.k_proj", keys}, {"self_attn.v_proj", keys}}},
       {kOutput, kOutputBias, model.output_bias, queries, {{"self_attn.o_proj", model.hidden}}},
       {kGateUp,
        kGateUpBias,
        model.mlp_bias,
        model.hidden,
        {{"mlp.gate_proj", model.intermediate}, {"mlp.up_proj", model.intermediate}}},
       {kDown, kDownBias, model.mlp_bias, model.intermediate, {{"mlp.down_proj", model.hidden}}}}};
}

std::string layer_prefix(int index) { return fmt::format("model.layers.{}.", index); }

void append_matrices(Layout& layout, const Architecture& model, int index) {
  layout.layer_starts.push_back(layout.size);
  for (const Linear& linear : linears_of(model)) {
    layout.layers[index][linear.weight] =
        append(layout, layer_prefix(index), linear.outputs, "weight", {linear.inputs});
  }
}

void append_adapters(Layout& layout, const Architecture& model, int index,
                     const LoraConfig& lora_config) {
  layout.layer_starts.push_back(layout.size);
  const std::string prefix = kAdapted + layer_prefix(index);
  for (const Linear& linear : linears_of(model)) {
    Adapter<Region>& adapter = layout.adapters[index][linear.weight];
    std::vector<Rows> narrow = linear.outputs;
    for (Rows& rows : narrow) rows.count = lora_config.rank;
    adapter.lora_a = append(layout, prefix, narrow, kLoraASuffix, {linear.inputs});
    for (const Rows& rows : linear.outputs)
      adapter.lora_b.push_back(append(layout, prefix, {rows}, kLoraBSuffix, {lora_config.rank}));
    adapter.scale = lora_config.scale();
  }
}

void append_vectors(Layout& layout, const Architecture& model, int index) {
  const std::string prefix = layer_prefix(index);
  auto& layer = layout.layers[index];
  const auto bias = [&](const Linear& linear) {
    if (linear.biased) layer[linear.bias] = append(layout, prefix, linear.outputs, "bias", {});
  };
  const auto norm = [&](LayerPart part, Rows rows) {
    layer[part] = append(layout, prefix, {rows}, "weight", {});
  };
  const auto [qkv, output, gate_up, lora_a] = linears_of(model);
  norm(kAttentionNorm, {"input_layernorm", model.hidden});
  bias(qkv);
  if (model.qk_norm) {
    norm(kQueryNorm, {"self_attn.q_norm", model.head_dim});
    norm(kKeyNorm, {"self_attn.k_norm", model.head_dim});
  }
  bias(output);
  norm(kMlpNorm, {"post_attention_layernorm", model.hidden});
  bias(gate_up);
  bias(lora_a);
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
  for (const std::size_t dimensions : {2, 1}) {
    matrix_size = size;
    for (const auto& [name, region] : shapes) {
      if (region.shape.size() != dimensions) continue;
      pad(*this, kAlignment);
      tensors.push_back({name, {size, region.shape}});
      size += element_count(region.shape);
    }
    pad(*this, kPadding);
  }
}

Layout::Layout(const Architecture& model, const std::optional<LoraConfig>& lora_config)
    : layers(model.layers), adapters(model.layers) {
  if (lora_config) {
    for (int i = 0; i < model.layers; ++i) append_adapters(*this, model, i, *lora_config);
    pad(*this, kPadding);
    matrix_size = size;
    return;
  }
  const auto token_table = [&](const char* module) {
    return append(*this, "", {{module, model.vocabulary}}, "weight", {model.hidden});
  };
  embedding = token_table("model.embed_tokens");
  for (int i = 0; i < model.layers; ++i) append_matrices(*this, model, i);
  head = model.tied ? embedding : token_table("lm_head");
  pad(*this, kPadding);
  matrix_size = size;

  for (int i = 0; i < model.layers; ++i) append_vectors(*this, model, i);
  final_norm = append(*this, "", {{"model.norm", model.hidden}}, "weight", {});
  pad(*this, kPadding);
}

}  // namespace sluice
