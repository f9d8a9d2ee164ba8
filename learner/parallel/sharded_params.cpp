#include "learner/parallel/sharded_params.h"

#include "model/tensors/tensors.h"

namespace sluice {
namespace {

// Views a region that lies in the embedding's or the head's unit. `values_of` provides that unit.
at::Tensor view_in_end(const Layout& layout, const Region& region, const auto& values_of) {
  if (region.shape.empty()) return {};
  const int unit = region.offset < layout.units[0].slice.end ? 0 : std::ssize(layout.units) - 1;
  return view_of(values_of(unit), region, layout.units[unit].slice.begin);
}

HeadWeights view_head(const Layout& layout, const auto& values_of) {
  std::map<int, at::Tensor> units;
  const auto once = [&](int unit) {
    return units.contains(unit) ? units[unit] : units[unit] = values_of(unit);
  };
  return {view_in_end(layout, layout.final_norm, once), view_in_end(layout, layout.head, once)};
}

}  // namespace

Work ShardedBuffer::start_gather(int unit, const at::Tensor& whole) const {
  const Shard::Part& part = shard.parts()[unit];
  return process_group.all_gather(memory_of<char>(part_of(values, part.in_buffer)),
                                  memory_of<char>(whole), part.stride * values.itemsize());
}

at::Tensor ShardedBuffer::gather(int unit) const {
  at::Tensor whole = at::empty({layout.units[unit].slice.size()}, values.options());
  if (whole.numel() > 0) start_gather(unit, whole)();
  return whole;
}

LayerSlots::LayerSlots(const Layout& layout, const at::TensorOptions& options) {
  const auto slice_of_layer = [&](int layer) { return layout.units[unit_of_layer(layer)].slice; };
  const int layers = std::ssize(layout.layers);
  std::int64_t largest = 0;
  for (int layer = 0; layer < layers; ++layer)
    largest = std::max(largest, slice_of_layer(layer).size());
  const std::array slots{at::zeros({largest}, options), at::zeros({largest}, options)};
  for (int layer = 0; layer < layers; ++layer) {
    values_.push_back(slots[layer % 2].narrow(0, 0, slice_of_layer(layer).size()));
    views_.push_back(view_layer(layout, layer, values_.back(), slice_of_layer(layer).begin));
  }
}

// ---- Weights

ShardedParams::ShardedParams(ShardedBuffer buffer)
    : buffer_(std::move(buffer)), slots_(buffer_.layout, buffer_.values.options()) {}

at::Tensor ShardedParams::gather_embedding() const {
  return view_in_end(buffer_.layout, buffer_.layout.embedding,
                     [&](int unit) { return buffer_.gather(unit); });
}

HeadWeights ShardedParams::gather_head() const {
  return view_head(buffer_.layout, [&](int unit) { return buffer_.gather(unit); });
}

// A collective starts after the work that is queued before it, which is the slot's last use.
void ShardedParams::prefetch_layer(int layer) const {
  std::optional<Fetch>& fetch = fetches_[layer % 2];
  if (fetch && fetch->layer == layer) return;
  const at::Tensor& values = slots_.values(layer);  // A layer without adapters may have none.
  fetch = {layer, values.numel() > 0 ? buffer_.start_gather(unit_of_layer(layer), values) : Work()};
}

LayerWeights ShardedParams::gather_layer(int layer) const {
  prefetch_layer(layer);
  if (std::optional<Fetch>& fetch = fetches_[layer % 2]; fetch && fetch->work)
    std::exchange(fetch->work, nullptr)();
  return slots_.views(layer);
}

at::Tensor OffloadedParams::gather(int unit) const {
  const Shard::Part& part = shard_.parts()[unit];
  const bool is_split = shard_.sharding().splits_weights;
  at::Tensor own =
      part_of(values_, is_split ? part.in_buffer : part.unit).to(device_, /*non_blocking=*/true);
  if (!is_split) return own;
  at::Tensor whole = at::empty({part.unit.size()}, own.options());
  process_group_->all_gather(memory_of<char>(own), memory_of<char>(whole),
                             part.stride * own.itemsize())();
  return whole;
}

at::Tensor OffloadedParams::gather_embedding() const {
  return view_in_end(layout_, layout_.embedding, [&](int unit) { return gather(unit); });
}

LayerWeights OffloadedParams::gather_layer(int layer) const {
  const int unit = unit_of_layer(layer);
  return view_layer(layout_, layer, gather(unit), layout_.units[unit].slice.begin);
}

HeadWeights OffloadedParams::gather_head() const {
  return view_head(layout_, [&](int unit) { return gather(unit); });
}

// ---- The gradient

ShardedGradient::ShardedGradient(ShardedBuffer buffer)
    : buffer_(std::move(buffer)), slots_(buffer_.layout, buffer_.values.options()) {}

at::Tensor ShardedGradient::gather_embedding() const {
  return view_in_end(buffer_.layout, buffer_.layout.embedding,
                     [&](int unit) { return zeros_for(unit); });
}

HeadWeights ShardedGradient::gather_head() const {
  return view_head(buffer_.layout, [&](int unit) { return zeros_for(unit); });
}

at::Tensor ShardedGradient::zeros_for(int unit) const {
  at::Tensor& values = ends_[unit];
  if (!values.defined())
    values = at::zeros({buffer_.layout.units[unit].slice.size()}, buffer_.values.options());
  return values;
}

// The embedding and the head are large, so their sums are awaited and their memory is freed.
void ShardedGradient::reduce_scatter(int unit) {
  if (const int layer = unit - unit_of_layer(0);
      layer >= 0 && layer < std::ssize(buffer_.layout.layers)) {
    return start(unit, slots_.values(layer));
  }
  for (const auto& [end, values] : ends_) start(end, values);
  finish();
  ends_.clear();
}

void ShardedGradient::start(int unit, const at::Tensor& values) {
  finish();
  if (values.numel() == 0) return;
  const std::int64_t stride = buffer_.shard.parts()[unit].stride;
  running_ = {unit, values, buffer_.process_group.reduce_scatter(memory_of<float>(values), stride)};
}

// Autograd has saved none of these tensors, so they may be changed in place.
void ShardedGradient::finish() {
  if (!running_) return;
  running_->work();
  const Shard::Part& part = buffer_.shard.parts()[running_->unit];
  part_of(buffer_.values, part.in_buffer)
      .add_(part_of(running_->values, part.own.from(part.unit.begin)));
  running_->values.zero_();
  running_.reset();
}

}  // namespace sluice
