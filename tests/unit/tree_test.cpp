#include <map>
#include <random>
#include <set>

#include "learner/text/packing.h"
#include "tests/support/catch.h"
#include "tests/support/groups.h"

namespace sluice {
namespace {

using Tokens = std::vector<Token>;
using Ids = std::vector<std::int64_t>;

// Gathers calls as a rollout actor does. A token's one expert is its position plus its id.
struct Calls {
  void add(const Tokens& prompt, const Tokens& answer, int sample) {
    Completions completions = completions_of({answer});
    Tokens read = prompt;
    for (const Token token : answer) {
      read.push_back(token);
      drawn.emplace(sample, Ids(read.begin(), read.end()));
    }
    std::vector<ExpertId> routing;
    for (std::size_t i = 0; i + 1 < read.size(); ++i)
      routing.push_back(static_cast<ExpertId>(read[i] + i));
    completions.routing = Array(routing);
    tree.add_answer(prompt, completions, static_cast<int>(answer.size()), sample);
  }
  [[nodiscard]] std::vector<Group> group(const Rewards& rewards) const {
    return {TextGroup{
        .tree = tree.build(), .lengths = std::vector<int>(rewards.size()), .rewards = rewards}};
  }

  TreeBuilder tree;
  std::multiset<std::pair<std::int64_t, Ids>> drawn;  // Each sample's tokens, after their contexts.
};

// Returns what a pack trains on, in the form of Calls::drawn.
std::multiset<std::pair<std::int64_t, Ids>> targets_of(const Pack& pack) {
  std::multiset<std::pair<std::int64_t, Ids>> found;
  const auto add = [&](const MicroBatch& micro, Ids by_slot) {
    const TokenBatch& batch = micro.batch;
    by_slot.insert(by_slot.end(), batch.tokens.begin(), batch.tokens.end());
    std::map<std::int64_t, Ids> contexts;
    for (const Span& span : batch.spans) {
      Ids context;
      for (const std::int64_t slot : span.context.slots()) context.push_back(by_slot.at(slot));
      for (std::int64_t row = span.first + span.count - 1; row >= span.first; --row) {
        REQUIRE(batch.positions[row] == std::ssize(context) - 1);
        REQUIRE(micro.routing.at(row) == batch.tokens[row] + batch.positions[row]);
        contexts[row] = context;
        context.pop_back();
      }
    }
    for (std::size_t i = 0; micro.has_loss && i < micro.rows.size(); ++i) {
      Ids tokens = contexts.at(micro.rows[i]);
      tokens.push_back(micro.targets[i]);
      found.emplace(micro.samples[i], tokens);
    }
  };
  add(pack.first, {});
  for (const MicroBatch& micro : pack.rest) add(micro, pack.first.batch.tokens);
  return found;
}

TEST_CASE("a history that only grows is one span, and episodes share their first prompt") {
  Calls calls;
  calls.add({1, 2}, {3, 4}, 0);
  calls.add({1, 2}, {3, 5}, 1);
  calls.add({1, 2, 3, 4, 9}, {6, 7}, 0);
  const Pack pack = pack_groups(calls.group({1, 0}), 100, {});
  CHECK(pack.first.batch.tokens == Ids{1, 2, 3, 4, 9, 6, 3});
  CHECK(pack.first.batch.spans.size() == 3);
  CHECK(pack.first.targets == Ids{3, 4, 6, 7, 3, 5});
  CHECK(pack.divisor == 6);
}

TEST_CASE("a rewritten history forks inside an answer, which is still trained once") {
  Calls calls;
  calls.add({1}, {2, 3, 4}, 0);
  calls.add({1, 2, 8}, {5}, 0);
  calls.add({7}, {6}, 1);
  const Pack pack = pack_groups(calls.group({1, 0}), 100, {});
  CHECK(pack.first.batch.tokens == Ids{1, 7, 2, 3, 8});
  CHECK(targets_of(pack) == calls.drawn);
}

TEST_CASE("an episode that starts again loses its earlier answers") {
  Calls calls;
  calls.add({1}, {2, 3}, 0);
  calls.tree.forget(0);
  calls.drawn.clear();
  calls.add({1}, {4, 5}, 0);
  calls.add({1}, {6}, 1);
  const Pack pack = pack_groups(calls.group({1, 0}), 100, {});
  CHECK(pack.first.batch.tokens == Ids{1, 4});
  CHECK(targets_of(pack) == calls.drawn);
}

TEST_CASE("any tree at any budget trains each drawn token once, in its own context") {
  std::mt19937 random(GENERATE(range(0, 300)));
  const auto below = [&](std::size_t end) { return static_cast<int>(random() % end); };
  const auto extended = [&](Tokens tokens, int least) {
    for (int more = least + below(4); more > 0; --more) tokens.push_back(below(3));
    return tokens;
  };
  Calls calls;
  std::vector<Tokens> histories{{}};
  std::size_t longest = 0;
  for (int call = 0; call < 20; ++call) {
    Tokens prompt = histories[below(histories.size())];
    if (below(2) == 0) prompt.resize(below(prompt.size() + 1));
    prompt = extended(prompt, prompt.empty() ? 1 : 0);
    const Tokens answer = extended({}, 1);
    calls.add(prompt, answer, call % 3);
    prompt.insert(prompt.end(), answer.begin(), answer.end());
    longest = std::max(longest, histories.emplace_back(prompt).size());
  }
  const std::vector<Group> group = calls.group({1, 0, 2});
  REQUIRE(is_well_formed(group[0]));
  for (const int budget : {1, 10, 30, 1000}) {
    const Pack pack = pack_groups(group, budget, {});
    REQUIRE(targets_of(pack) == calls.drawn);
    const std::int64_t most = std::max<std::int64_t>(budget, longest);
    CHECK(pack.first.batch.size() <= most);
    CHECK(std::ranges::all_of(pack.rest, [&](const MicroBatch& micro) {
      return micro.batch.size() <= most && !micro.targets.empty();
    }));
    if (budget == 1000) CHECK(pack.first.batch.size() == packed_size(group[0]));
  }
}

}  // namespace
}  // namespace sluice
