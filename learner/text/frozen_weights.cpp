#include "learner/text/frozen_weights.h"

#include "model/tensors/flat_zeros.h"
#include "model/tensors/tensors.h"
#include "runtime/base/number.h"

namespace sluice {

FrozenWeights::FrozenWeights(Layout layout, const WeightReader& read, Sharding sharding,
                             bool offloads, const at::TensorOptions& options)
    : layout_(std::move(layout)), shard_(layout_.units, sharding), device_(options.device()) {
  const std::int64_t size = shard_.buffer_size();
  const auto floats =
      divide_rounding_up<std::int64_t>(size * options.dtype().itemsize(), sizeof(float));
  values_ = offloads && !device_.is_cpu()
                ? pinned_zeros(floats).view(options.dtype().toScalarType()).narrow(0, 0, size)
                : flat_zeros(size, options);
  for (const auto& [slice, place] : shard_.held()) read(slice, part_of(values_, place));
}

SharedParams FrozenWeights::store(Communicator* process_group) const {
  if (values_.is_cpu() && !device_.is_cpu())
    return std::make_shared<OffloadedParams>(layout_, shard_, values_, device_, process_group);
  if (!shard_.sharding().splits_weights)
    return std::make_shared<ReplicatedParams>(layout_, values_);
  return std::make_shared<ShardedParams>(ShardedBuffer{layout_, shard_, values_, *process_group});
}

}  // namespace sluice
