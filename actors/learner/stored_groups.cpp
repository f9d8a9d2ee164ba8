#include "actors/learner/stored_groups.h"

#include <algorithm>

#include "runtime/wire/serialize.h"

namespace sluice {
namespace {

// These fields are a stored format, and so are listed apart from those of the messages.
struct StoredGroup {
  std::int64_t epoch = 0;
  std::int64_t row = 0;
  std::string source;
  std::vector<Segment> segments;
  std::map<std::string, std::vector<char>> arrays;
  std::vector<int> lengths;
  std::vector<int> truncated;
  std::vector<int> masked;
  Rewards rewards;
  bool needs_rewards = true;
  int failed = 0;
  Metrics metrics;
  std::vector<ShownSample> shown;
  WIRE_FIELDS(epoch, row, source, segments, arrays, lengths, truncated, masked, rewards,
              needs_rewards, failed, metrics, shown);
};

void visit_named_arrays(auto& tree, auto visit) {
  visit("tokens", tree.tokens);
  visit("logprobs", tree.logprobs);
  visit("versions", tree.versions);
  visit("routing", tree.routing);
  visit("kept_ends", tree.kept.ends);
  visit("kept_tokens", tree.kept.tokens);
}

}  // namespace

Frame encode_groups(std::span<const GroupReady> groups) {
  std::vector<StoredGroup> all;
  for (const GroupReady& ready : groups) {
    const auto& group = std::get<TextGroup>(ready.group);
    all.push_back({ready.prompt.epoch,
                   ready.prompt.row,
                   ready.source,
                   group.tree.segments,
                   {},
                   group.lengths,
                   group.truncated,
                   group.masked,
                   group.rewards,
                   group.needs_rewards,
                   group.failed,
                   ready.metrics,
                   ready.shown});
    visit_named_arrays(group.tree, [&](const char* name, const auto& array) {
      const auto* bytes = reinterpret_cast<const char*>(array.span().data());
      all.back().arrays[name].assign(bytes, bytes + array.span().size_bytes());
    });
  }
  return Frame(to_msgpack(all));
}

std::vector<GroupReady> decode_groups(const Frame& bytes) {
  if (bytes.size() == 0) return {};
  std::vector<GroupReady> groups;
  for (StoredGroup& stored : from_msgpack<std::vector<StoredGroup>>(bytes.span())) {
    TextGroup group{.lengths = stored.lengths,
                    .truncated = stored.truncated,
                    .rewards = stored.rewards,
                    .masked = stored.masked,
                    .needs_rewards = stored.needs_rewards,
                    .failed = stored.failed};
    group.tree.segments = stored.segments;
    visit_named_arrays(group.tree, [&]<class T>(const char* name, Array<T>& array) {
      const std::vector<char>& raw = stored.arrays[name];
      std::vector<T> values(raw.size() / sizeof(T));
      std::copy_n(raw.begin(), values.size() * sizeof(T), reinterpret_cast<char*>(values.data()));
      array = Array<T>(std::move(values));
    });
    groups.push_back(
        {{}, {stored.epoch, stored.row}, group, stored.metrics, stored.shown, stored.source});
  }
  return groups;
}

}  // namespace sluice
