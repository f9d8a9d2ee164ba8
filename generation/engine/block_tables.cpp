#include "generation/engine/block_tables.h"

#include <ATen/ops/empty.h>

#include <bit>
#include <utility>

#include "gpu/gpu.h"
#include "model/spec/working_set.h"

namespace sluice {

namespace {

template <class Struct>
constexpr std::int64_t kIntsIn = sizeof(Struct) / sizeof(std::int32_t);

}  // namespace

BlockTables::BlockTables(const AttentionSpec& attention, std::int64_t tables, std::int64_t width,
                         int block_size, at::Device device)
    : block_size_(block_size),
      split_(attention, width, block_size),
      tables_(at::empty({tables, width}, at::device(device).dtype(at::kLong))),
      sequence_buffer_(kMaxGraphBatch * kIntsIn<gpu::DecodeSequence>, device),
      task_buffer_(split_.most_tasks(std::min(tables, kMaxGraphBatch)) * kIntsIn<gpu::DecodeTask>,
                   device),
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
  std::vector<std::int64_t> places;
  std::vector<std::int64_t> entries;
  for (std::size_t i = 0; i < spans.size(); ++i) {
    const std::vector<SlotRange>& ranges = spans[i]->context.ranges();
    INVARIANT(std::ssize(ranges) <= width);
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
  const DecodeSplit::Work work = split_(spans, chosen);
  sequences_ = sequence_buffer_.upload(work.sequences);
  tasks_ = task_buffer_.upload(work.tasks);
  tables_.view({-1}).index_copy_(0, to_tensor(places, device), to_tensor(entries, device));
}

void BlockTables::attend(const at::Tensor& queries, const at::Tensor& keys,
                         const at::Tensor& values, const at::Tensor& output) const {
  INVARIANT(gpu::decode_kernel_takes(queries.size(2)));
  const std::span sequences = memory_of<gpu::DecodeSequence>(sequences_);
  const std::span tasks = memory_of<gpu::DecodeTask>(tasks_);
  const std::int64_t results = split_.most_partials(std::ssize(sequences)) * queries.size(1);
  const at::Tensor logsumexps = at::empty({results}, queries.options().dtype(at::kFloat));
  const at::Tensor partials = at::empty({results, queries.size(2)}, logsumexps.options());
  gpu::backend().attend({.queries = memory_of<char>(queries).data(),
                         .keys = memory_of<char>(keys).data(),
                         .values = memory_of<char>(values).data(),
                         .output = memory_of<char>(output).data(),
                         .partials = memory_of<float>(partials).data(),
                         .logsumexps = memory_of<float>(logsumexps).data(),
                         .sequences = sequences.data(),
                         .tasks = tasks.data(),
                         .tables = memory_of<SlotRange>(tables_).data(),
                         .sequence_count = static_cast<int>(sequences.size()),
                         .task_count = static_cast<int>(tasks.size()),
                         .table_width = static_cast<int>(tables_.size(1)),
                         .block_size = block_size_,
                         .heads = static_cast<int>(queries.size(1)),
                         .kv_heads = static_cast<int>(keys.size(1)),
                         .head_dim = static_cast<int>(queries.size(2))},
                        queries.dtype() == at::kBFloat16);
}

}  // namespace sluice
