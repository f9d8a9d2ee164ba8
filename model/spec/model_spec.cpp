#include "model/spec/model_spec.h"

#include <algorithm>
#include <span>

#include "runtime/base/errors.h"

namespace sluice {
namespace {

template <class Kind>
const Kind* first_of(const std::vector<LayerSpec>& layers, auto sublayer) {
  for (const LayerSpec& layer : layers) {
    if (const Kind* found = std::get_if<Kind>(&(layer.*sublayer))) return found;
  }
  return nullptr;
}

}  // namespace

const AttentionSpec& ModelSpec::attention() const {
  const auto* found = first_of<AttentionSpec>(layers, &LayerSpec::mixer);
  INVARIANT(found != nullptr);
  return *found;
}

const DeltaNetSpec* ModelSpec::delta_net() const {
  return first_of<DeltaNetSpec>(layers, &LayerSpec::mixer);
}

const MoeSpec* ModelSpec::moe() const { return first_of<MoeSpec>(layers, &LayerSpec::ffn); }

std::optional<std::int64_t> ModelSpec::window() const {
  const auto sliding = std::ranges::find(layers, CacheKind::kWindow, cache_kind);
  return sliding == layers.end() ? std::nullopt : std::get<AttentionSpec>(sliding->mixer).window;
}

int ModelSpec::moe_layers(int before) const {
  return static_cast<int>(std::ranges::count_if(
      std::span(layers).first(before),
      [](const LayerSpec& layer) { return std::holds_alternative<MoeSpec>(layer.ffn); }));
}

int ModelSpec::experts_per_token() const {
  return moe() == nullptr ? 0 : moe_layers() * static_cast<int>(moe()->top_k);
}

CacheKind cache_kind(const LayerSpec& layer) {
  const auto* attention = std::get_if<AttentionSpec>(&layer.mixer);
  if (attention == nullptr) return CacheKind::kState;
  return attention->window ? CacheKind::kWindow : CacheKind::kFull;
}

int count_layers(const ModelSpec& model, CacheKind kind) {
  return static_cast<int>(std::ranges::count(model.layers, kind, cache_kind));
}

int cache_index(const ModelSpec& model, int layer) {
  return static_cast<int>(std::ranges::count(std::span(model.layers).first(layer),
                                             cache_kind(model.layers[layer]), cache_kind));
}

}  // namespace sluice
