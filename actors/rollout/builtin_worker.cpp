#include "actors/rollout/builtin_worker.h"

#include "rollout/reverse_task.h"

namespace sluice {

void BuiltinWorker::on(const ActorId& from, const FetchPrompt& fetch, Instant /*now*/,
                       Outbox& out) {
  out.send(from.name, Prompt{fetch.lease, Array<Token>(reverse_task::prompt(fetch.row))});
}

void BuiltinWorker::on(const ActorId& from, const Score& score, Instant /*now*/, Outbox& out) {
  Scored scored;
  scored.lease = score.lease;
  std::span<const Token> rest = score.completions.tokens.span();
  for (const int length : score.completions.lengths) {
    const std::span<const Token> completion = rest.first(length);
    rest = rest.subspan(length);
    scored.rewards.emplace_back(reverse_task::reward(score.row, completion));
    if (scored.shown.size() == kSamplesShown) continue;
    scored.shown.push_back({reverse_task::text(reverse_task::prompt(score.row)),
                            reverse_task::text(completion), scored.rewards.back()});
  }
  scored.judged = scored.rewards;
  out.send(from.name, std::move(scored));
}

}  // namespace sluice
