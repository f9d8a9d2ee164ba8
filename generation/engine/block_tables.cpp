#include "generation/engine/block_tables.h"

#include <ATen/ops/empty.h>

#include <bit>
#include <utility>

#include "gpu/gpu.h"
#include "model/tensors/tensors.h"

namespace sluice {

BlockTables::BlockTables(std::int64_t tables, std::int64_t width, int block_size, at::Device device)
    : block_size_(block_size),
      tables_(at::empty({tables, width}, at::device(device).dtype(at::kLong))),
      sent_(tables) {}

// A span reuses the table that ended just before its token, if there is one. Any other table would
// also be correct, but more of its entries would have to be uploaded.
std::vector<int> BlockTables::choose_tables(std::span<const Span* const> spans) {
  INVARIANT(spans.size() <= sent_.size());
  auto earlier = std::exchange(table_ending_at_, {});
  std::vector<std::optional<int>> continued(spans.size());
  std::vector<bool> taken(sent_.size());
  for (std::size_t i = 0; i < spans.size(); ++i) {
    const KvSlots& context = spans[i]->context;
    if (context.size() == 1) continue;
    const auto found = earlier.extract(static_cast<int>(context.slots(context.size() - 2)[0]));
    if (!found) continue;
    continued[i] = found.mapped();
    taken[found.mapped()] = true;
  }
  std::vector<int> chosen;
  int unused = 0;
  for (std::size_t i = 0; i < spans.size(); ++i) {
    while (!continued[i] && taken[unused]) ++unused;
    const int table = chosen.emplace_back(continued[i].value_or(unused));
    taken[table] = true;
    const SlotRange last = spans[i]->context.ranges().back();
    table_ending_at_[last.first + last.count - 1] = table;
  }
  return chosen;
}

void BlockTables::update(std::span<const Span* const> spans) {
  const std::vector<int> chosen = choose_tables(spans);
  const std::int64_t width = tables_.size(1);
  std::vector<std::int32_t> sequences;
  std::vector<std::int64_t> places;
  std::vector<std::int64_t> entries;
  for (std::size_t i = 0; i < spans.size(); ++i) {
    const std::vector<SlotRange>& ranges = spans[i]->context.ranges();
    INVARIANT(std::ssize(ranges) <= width);
    sequences.insert(sequences.end(), {static_cast<std::int32_t>(spans[i]->first), chosen[i],
                                       static_cast<std::int32_t>(ranges.size())});
    std::vector<SlotRange>& sent = sent_[chosen[i]];
    sent.resize(ranges.size());  // A new entry is empty, so it differs from any real range.
    for (std::int64_t entry = 0; entry < std::ssize(ranges); ++entry) {
      const auto wanted = std::bit_cast<std::int64_t>(ranges[entry]);
      if (std::bit_cast<std::int64_t>(sent[entry]) == wanted) continue;
      INVARIANT(ranges[entry].count <= block_size_);
      sent[entry] = ranges[entry];
      places.push_back((chosen[i] * width) + entry);
      entries.push_back(wanted);
    }
  }
  const at::Device device = tables_.device();
  sequences_ = to_tensor(sequences, device).view({-1, 3});
  tables_.view({-1}).index_copy_(0, to_tensor(places, device), to_tensor(entries, device));
}

void BlockTables::attend(const at::Tensor& queries, const at::Tensor& keys,
                         const at::Tensor& values, const at::Tensor& output) const {
  INVARIANT(gpu::decode_kernel_takes(queries.size(2)));
  gpu::backend().attend({.queries = memory_of<char>(queries).data(),
                         .keys = memory_of<char>(keys).data(),
                         .values = memory_of<char>(values).data(),
                         .output = memory_of<char>(output).data(),
                         .sequences = memory_of<gpu::DecodeSequence>(sequences_).data(),
                         .tables = memory_of<SlotRange>(tables_).data(),
                         .count = static_cast<int>(sequences_.size(0)),
                         .table_width = static_cast<int>(tables_.size(1)),
                         .block_size = block_size_,
                         .heads = static_cast<int>(queries.size(1)),
                         .kv_heads = static_cast<int>(keys.size(1)),
                         .head_dim = static_cast<int>(queries.size(2))},
                        queries.dtype() == at::kBFloat16);
}

}  // namespace sluice
