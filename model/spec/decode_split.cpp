#include "model/spec/decode_split.h"

#include <algorithm>

#include "runtime/base/errors.h"
#include "runtime/base/number.h"

namespace sluice {
namespace {

constexpr int kWantedWarps = 3072;  // An H100 runs a third of these at once.
constexpr int kLeastChunkTokens = 128;

int ranges_of(const Span* span) { return static_cast<int>(span->context.ranges().size()); }

// Returns, for each span, the number of leading ranges that it has in common with the next span. A
// span's last range never counts, since that holds its new token.
std::vector<int> common_with_next(std::span<const Span* const> spans) {
  std::vector<int> common(spans.size());
  for (std::size_t i = 0; i + 1 < spans.size(); ++i) {
    const std::vector<SlotRange>& own = spans[i]->context.ranges();
    const std::vector<SlotRange>& next = spans[i + 1]->context.ranges();
    const auto differing = std::mismatch(
        own.begin(), own.end() - 1, next.begin(), next.end() - 1,
        [](SlotRange a, SlotRange b) { return a.first == b.first && a.count == b.count; });
    common[i] = static_cast<int>(differing.first - own.begin());
  }
  return common;
}

// Returns the end of the sequences that share tasks with the one at `first`. A sequence stays alone
// if the next has more in common with those that follow, as when the two share only a system
// prompt.
int end_of_sharers(const std::vector<int>& common, int first) {
  if (common[first] == 0 || common[first] < common[first + 1]) return first + 1;
  int last = first;
  while (common[last] == common[first]) ++last;
  return last + 1;
}

// Adds the tasks of `whole`, which may have any number of queries and ranges. Returns the number of
// chunks.
int add_tasks(const gpu::DecodeTask& whole, int most_ranges, std::vector<gpu::DecodeTask>& tasks) {
  const int chunks = divide_rounding_up(whole.ranges, most_ranges);
  const auto start_of = [&](std::int64_t chunk) {
    return whole.first_range + static_cast<int>(chunk * whole.ranges / chunks);
  };
  for (int chunk = 0; chunk < chunks; ++chunk) {
    for (int done = 0; done < whole.queries; done += gpu::kTaskQueries) {
      tasks.push_back({whole.first_query + done, std::min(gpu::kTaskQueries, whole.queries - done),
                       whole.table, start_of(chunk), start_of(chunk + 1) - start_of(chunk),
                       whole.partial + chunk});
    }
  }
  return chunks;
}

}  // namespace

DecodeSplit::DecodeSplit(const AttentionSpec& attention, std::int64_t table_width, int block_size)
    : sharers_(static_cast<int>(attention.heads / attention.kv_heads)),
      wanted_chunks_(divide_rounding_up(kWantedWarps, static_cast<int>(attention.kv_heads))),
      least_ranges_(divide_rounding_up(kLeastChunkTokens, block_size)),
      table_width_(table_width) {}

// A sequence's shared part and its own part may each end in a chunk that is not full.
std::int64_t DecodeSplit::most_partials(std::int64_t sequences) const {
  return (2 * sequences) +
         std::min<std::int64_t>(wanted_chunks_, sequences * table_width_ / least_ranges_);
}

std::int64_t DecodeSplit::most_tasks(std::int64_t sequences) const {
  return most_partials(sequences) * divide_rounding_up(sharers_, gpu::kTaskQueries);
}

DecodeSplit::Work DecodeSplit::operator()(std::span<const Span* const> spans,
                                          std::span<const int> tables) const {
  std::int64_t ranges = 0;
  for (const Span* span : spans) ranges += ranges_of(span);
  const int most_ranges = std::max(
      least_ranges_, static_cast<int>(divide_rounding_up<std::int64_t>(ranges, wanted_chunks_)));
  const std::vector<int> common = common_with_next(spans);

  Work work;
  int partials = 0;
  for (int first = 0, end = 0; first < std::ssize(spans); first = end) {
    end = end_of_sharers(common, first);
    const int shared = end - first > 1 ? common[first] : 0;
    const int shared_chunks =
        add_tasks({first * sharers_, (end - first) * sharers_, tables[first], 0, shared, 0},
                  most_ranges, work.tasks);
    for (int i = first; i < end; ++i) {
      const int own_chunks = add_tasks(
          {i * sharers_, sharers_, tables[i], shared, ranges_of(spans[i]) - shared, shared_chunks},
          most_ranges, work.tasks);
      work.sequences.push_back(
          {static_cast<int>(spans[i]->first), partials, shared_chunks + own_chunks});
      partials += shared_chunks + own_chunks;
    }
  }
  const std::int64_t most = most_tasks(std::ssize(spans));
  INVARIANT(partials <= most_partials(std::ssize(spans)) && std::ssize(work.tasks) <= most);
  work.tasks.resize(most);
  return work;
}

}  // namespace sluice
