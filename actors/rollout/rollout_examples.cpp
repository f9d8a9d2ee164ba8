// Implements the part of the rollout actor that handles the examples of SFT.

#include <numeric>

#include "actors/protocol/names.h"
#include "actors/rollout/rollout.h"

namespace sluice {
namespace {

int target_count(const Example::Path& path) {
  int count = 0;
  for (const auto [begin, end] : path.targets) count += end - begin;
  return count;
}

// Calls `take` with each path and its tokens.
void for_each_path(const Example& example, const auto& take) {
  for (std::int64_t first = 0; const Example::Path& path : example.paths) {
    take(path,
         Array<Token>(example.tokens.span().subspan(first, path.length), example.tokens.owner()));
    first += path.length;
  }
}

TextGroup group_of_example(const Example& example, PolicyVersion version) {
  TreeBuilder tree;
  int targets = 0;
  for_each_path(example, [&](const Example::Path& path, const Array<Token>& tokens) {
    tree.add_example(tokens.span(), path.targets, version);
    targets += target_count(path);
  });
  return {
      .tree = tree.build(), .lengths = {targets}, .rewards = Rewards(1), .needs_rewards = false};
}

}  // namespace

void Rollout::on(const ActorId& /*from*/, const Example& example, Instant /*now*/, Outbox& out) {
  ActiveLease* active = find(example.lease, Stage::kFetching);
  if (active == nullptr) return;
  const Grant& grant = active->grant;
  if (!grant.prompt.held_out) {
    out.send(kLearner, GroupReady{grant.lease,
                                  grant.prompt,
                                  group_of_example(example, grant.version),
                                  {},
                                  {example.shown},
                                  grant.source});
    return finish_lease(example.lease, out);
  }
  for_each_path(example, [&](const Example::Path& path, const Array<Token>& tokens) {
    active->unscored.push_back({.id = {grant.lease.value, std::ssize(active->unscored) + 1},
                                .prompt_id = grant.prompt,
                                .min_version = grant.version,
                                .samples = 1,
                                .max_new_tokens = target_count(path),
                                .end_tokens = {},
                                .prompt = tokens,
                                .scored = path.targets});
  });
  active->prompt = example.prompt;
  enter(*active, Stage::kGenerating, out);
  ask_server(*active, out);
}

// A request that was moved may be answered twice, and the first answer counts.
void Rollout::take_loss(ActiveLease& active, const Generated& generated, Outbox& out) {
  if (active.unscored.empty() || active.unscored.front().id != generated.request) return;
  active.unscored.pop_front();
  const Array<float>& logprobs = generated.completions.logprobs;
  active.loss.sum -= std::accumulate(logprobs.begin(), logprobs.end(), 0.0);
  active.loss.tokens += static_cast<double>(logprobs.size());
  const LeaseId lease = active.grant.lease;
  if (!active.unscored.empty() || active.prompt.size() > 0) {
    // A server reports only the requests that it has when it ticks.
    out.send(kManager, LeaseHeartbeat{{{lease, LeaseState::kRunning, INT64_MAX}}});
    return ask_server(active, out);
  }
  out.send(kManager,
           EvalScored{lease, generated.completions.version_range(), {}, {}, {}, active.loss});
  finish_lease(lease, out);
}

}  // namespace sluice
