#include "learner/parallel/shard.h"

#include "runtime/base/number.h"

namespace sluice {

// A part starts at a multiple of 16 bytes in either dtype. Units are multiples of 64 values, so 2,
// 4 and 8 ranks get parts of one size, for which NCCL is fastest.
Shard::Shard(std::span<const ParamUnit> units, Sharding sharding) : sharding_(sharding) {
  constexpr std::int64_t kAlignment = 8;
  for (const auto& [unit, matrices] : units) {
    const auto stride = divide_rounding_up(unit.size(), sharding.ranks * kAlignment) * kAlignment;
    const std::int64_t begin = unit.begin + (sharding.rank * stride);
    const Slice own = Slice{begin, begin + stride}.within(unit);
    const Slice in_shard{size_, size_ + own.size()};
    parts_.push_back(
        {unit, stride, own, sharding.splits_weights ? in_shard : own, matrices.within(own).size()});
    size_ = in_shard.end;
  }
}

std::vector<std::pair<Slice, Slice>> Shard::held() const {
  std::vector<std::pair<Slice, Slice>> slices;
  slices.reserve(parts_.size());
  for (const Part& part : parts_)
    slices.push_back(sharding_.splits_weights ? std::pair(part.own, part.in_buffer)
                                              : std::pair(part.unit, part.unit));
  return slices;
}

}  // namespace sluice
