#include "rollout/prompt_order.h"

#include <algorithm>

#include "runtime/base/errors.h"
#include "runtime/base/random.h"

namespace sluice {

PromptOrder::PromptOrder(const std::vector<SourceRows>& sources, bool shuffle, int seed,
                         std::int64_t drawn)
    : shuffle_(shuffle), seed_(seed), position_(drawn) {
  for (const SourceRows& part : sources) {
    INVARIANT(part.rows > 0 && part.weight > 0);
    sources_.push_back({part, sources.size() == 1 ? drawn : 0});
  }
  for (std::int64_t i = 0; sources.size() > 1 && i < drawn; ++i) ++furthest_behind().drawn;
}

// This is Webster's method of apportionment.
PromptOrder::Source& PromptOrder::furthest_behind() {
  return *std::ranges::min_element(sources_, {}, [](const Source& each) {
    return (static_cast<double>(each.drawn) + 0.5) / each.part.weight;
  });
}

PromptId PromptOrder::next() {
  ++position_;
  Source& source = furthest_behind();
  const auto& [name, first, rows, weight] = source.part;
  const std::int64_t epoch = source.drawn / rows;
  const std::int64_t index = source.drawn++ % rows;
  if (shuffle_ && (index == 0 || source.order.empty()))
    source.order = random_order(rows, seed_ + (first << 31), epoch);
  return {epoch, first + (shuffle_ ? source.order[index] : index)};
}

}  // namespace sluice
