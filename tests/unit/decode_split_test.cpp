#include "model/spec/decode_split.h"

#include <map>
#include <numeric>
#include <random>

#include "tests/support/catch.h"

namespace sluice {
namespace {

// A decode step in blocks of 16, in which each sequence has the table of its own index.
struct DecodeStep {
  KvSlots longer(KvSlots context, int blocks) {
    while (blocks-- > 0) context.append(16 * next_block++, 16);
    return context;
  }
  void add_group(const KvSlots& prompt, const std::vector<int>& samples) {
    for (const int blocks : samples) batch.add(std::vector{0}, longer(prompt, blocks));
  }
  [[nodiscard]] DecodeSplit::Work split(const AttentionSpec& attention) const {
    std::vector<const Span*> spans;
    spans.reserve(batch.spans.size());
    for (const Span& span : batch.spans) spans.push_back(&span);
    std::vector<int> tables(spans.size());
    std::iota(tables.begin(), tables.end(), 0);
    DecodeSplit::Work work = DecodeSplit(attention, 2000, 16)(spans, tables);
    std::erase_if(work.tasks, [](const gpu::DecodeTask& task) { return task.queries == 0; });
    return work;
  }

  TokenBatch batch;
  std::int64_t next_block = 0;
};

TEST_CASE_METHOD(DecodeStep, "a few long contexts are split into enough tasks to fill a GPU") {
  for (int i = 0; i < 8; ++i) add_group({}, {512});
  CHECK(split({.heads = 12, .kv_heads = 2}).tasks.size() == 8 * 64);
}

TEST_CASE_METHOD(DecodeStep, "a group's samples read their prompt together, after a lone sample") {
  const KvSlots system = longer({}, 2);
  add_group(longer(system, 1), {1});
  add_group(longer(system, 6), std::vector(8, 1));
  int blocks_read = 0;
  for (const gpu::DecodeTask& task : split({.heads = 16, .kv_heads = 8}).tasks)
    blocks_read += task.ranges;
  CHECK(blocks_read == 4 + 8 + 8);
}

TEST_CASE_METHOD(DecodeStep, "each query meets each block of its context once, in order") {
  std::mt19937 random(GENERATE(range(0, 30)));
  const auto one_of = [&](const std::vector<int>& all) { return all[random() % all.size()]; };
  const KvSlots system = longer({}, one_of({0, 3}));
  for (int group = one_of({1, 12}); group > 0; --group) {
    std::vector<int> samples(one_of({1, 2, 9}));
    for (int& blocks : samples) blocks = one_of({1, 9, 200});
    add_group(longer(system, one_of({0, 1, 30})), samples);
  }
  const int sharers = one_of({1, 6, 17});
  const int kv_heads = one_of({1, 64});
  const auto [sequences, tasks] =
      split({.heads = std::int64_t{sharers} * kv_heads, .kv_heads = kv_heads});

  std::map<int, std::map<int, std::vector<int>>> blocks;  // By query, and then by partial result.
  for (const gpu::DecodeTask& task : tasks) {
    const std::span table = batch.spans[task.table].context.ranges();
    for (int query = task.first_query; query < task.first_query + task.queries; ++query) {
      for (const SlotRange range : table.subspan(task.first_range, task.ranges))
        blocks[query][task.partial].push_back(range.first);
    }
  }
  for (int query = 0; query < batch.size() * sharers; ++query) {
    std::vector<int> found;
    for (int partial = 0; partial < sequences[query / sharers].partials; ++partial)
      std::ranges::copy(blocks[query].at(partial), std::back_inserter(found));
    REQUIRE(std::ranges::equal(found, batch.spans[query / sharers].context.ranges(), {}, {},
                               &SlotRange::first));
  }
}

}  // namespace
}  // namespace sluice
