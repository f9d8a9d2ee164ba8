#include "model/spec/span_links.h"

#include <map>
#include <numeric>
#include <set>

namespace sluice {

SpanLinks::SpanLinks(std::span<const Span> spans, std::int64_t taps) {
  std::map<int, std::int64_t> state_in_slot;
  std::set<int> seen;
  for (const Span& span : spans) {
    const auto [from, to] = span.state;
    if (from && seen.insert(*from).second) {
      state_in_slot[*from] = std::ssize(read);
      read.push_back(*from);
    }
    if (to) seen.insert(*to);
  }

  // The latest inputs of every state, as rows of the convolution's matrix.
  const std::int64_t kept = taps - 1;
  std::vector<std::int64_t> histories(read.size() * kept);
  std::iota(histories.begin(), histories.end(), 1);
  const std::int64_t first_token = 1 + std::ssize(histories);
  for (const Span& span : spans) {
    Link link{span.first, span.count, std::nullopt, std::nullopt};
    std::vector<std::int64_t> rows(kept + span.count);
    if (span.state.from) {
      link.from = state_in_slot.at(*span.state.from);
      std::copy_n(histories.begin() + (*link.from * kept), kept, rows.begin());
    }
    std::iota(rows.begin() + kept, rows.end(), first_token + span.first);
    for (auto oldest = rows.begin(); oldest + kept != rows.end(); ++oldest)
      tap_rows.insert(tap_rows.end(), oldest, oldest + taps);
    if (span.state.to) {
      link.to = state_in_slot[*span.state.to] = std::ssize(read) + std::ssize(written);
      written.push_back(*span.state.to);
      histories.insert(histories.end(), rows.end() - kept, rows.end());
    }
    links.push_back(link);
  }
  history_rows.assign(histories.begin() + (first_token - 1), histories.end());
}

}  // namespace sluice
