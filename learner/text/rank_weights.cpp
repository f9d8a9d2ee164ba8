#include "learner/text/rank_weights.h"

#include "model/tensors/flat_zeros.h"
#include "model/tensors/tensors.h"

namespace sluice {

RankWeights::RankWeights(const StartingModel& start, bool needs_reference, Sharding sharding,
                         const at::TensorOptions& options)
    : has_adapters_(start.options.lora_rank.has_value()),
      layout_(start.trained_layout()),
      shard_(layout_.units, sharding),
      fixed_layout_(start.spec),
      fixed_shard_(fixed_layout_.units, sharding) {
  const bool has_fixed = has_adapters_ || needs_reference;
  const std::int64_t size = shard_.buffer_size();
  const at::Tensor memory =
      shareable_zeros(size + (has_fixed ? fixed_shard_.buffer_size() : 0), options);
  trained_ = memory.narrow(0, 0, size);
  if (has_fixed) fixed_ = memory.slice(0, size);
}

void RankWeights::load_fixed(const StartingModel& start, bool is_at_start) {
  if (!fixed_.defined() || std::exchange(is_fixed_loaded_, true)) return;
  if (is_at_start && !has_adapters_) {
    fixed_.copy_(trained_);
    return;
  }
  const WeightReader read = has_adapters_ ? start.stored() : start.trained();
  for (const auto& [slice, place] : fixed_shard_.held()) read(slice, part_of(fixed_, place));
}

RankWeights::Stores RankWeights::stores(Communicator* process_group) const {
  const auto store_of = [&](const Layout& layout, const Shard& shard,
                            const at::Tensor& values) -> SharedParams {
    if (!values.defined()) return nullptr;
    if (!shard.sharding().splits_weights) return std::make_shared<ReplicatedParams>(layout, values);
    return std::make_shared<ShardedParams>(ShardedBuffer{layout, shard, values, *process_group});
  };
  const SharedParams fixed = store_of(fixed_layout_, fixed_shard_, fixed_);
  return {on_top_of(has_adapters_ ? fixed : nullptr, store_of(layout_, shard_, trained_)), fixed};
}

}  // namespace sluice
