#include "actors/rollout/agent_calls.h"

#include <algorithm>
#include <utility>

#include "runtime/base/errors.h"

namespace sluice {

bool AgentCalls::is_at_server(RequestId id) const {
  const auto call = calls_.find(id);
  return call != calls_.end() && !call->second.answer;
}

void AgentCalls::answer(RequestId id, const Completions& completions) {
  calls_.at(id).answer = completions;
  prefill_ += completions.prefill;
  heard_from_server();
}

void AgentCalls::end(const CallEnded& ended) {
  const auto call = calls_.extract(ended.request);
  if (!call || ended.tokens == 0) return;
  const std::optional<Completions>& answer = call.mapped().answer;
  INVARIANT(answer && ended.tokens > 0 && ended.tokens <= answer->tokens.size());
  Totals& episode = episodes_.at(ended.sample);
  if (sorts_) {
    unsorted_.push_back({call.mapped().request, *answer, ended.tokens, ended.sample});
  } else {
    tree_.add_answer(call.mapped().request.prompt.span(), *answer, ended.tokens, ended.sample);
  }
  episode.tokens += ended.tokens;
  episode.longest_answer = std::max(episode.longest_answer, ended.tokens);
  episode.is_truncated |= !answer->truncated.empty() && ended.tokens == answer->tokens.size();
}

void AgentCalls::restart_episode(int sample) {
  episodes_.at(sample) = {};
  tree_.forget(sample);
  std::erase_if(unsorted_, [&](const Ended& call) { return call.sample == sample; });
}

std::vector<Request> AgentCalls::move_to_new_server() {
  std::vector<Request> requests;
  for (auto& [id, call] : calls_) {
    if (call.answer) continue;
    call.was_moved = true;
    requests.push_back(call.request);
  }
  return requests;
}

std::optional<LeaseState> AgentCalls::take_report() {
  bool any_at_server = false;
  bool any_moved = false;
  for (const auto& [id, call] : calls_) {
    any_at_server |= !call.answer;
    any_moved |= !call.answer && call.was_moved;
  }
  if (!std::exchange(has_news_, false) && any_at_server) return std::nullopt;
  if (!any_at_server) return LeaseState::kInAgent;
  return any_moved ? LeaseState::kScheduled : LeaseState::kRunning;
}

TextGroup AgentCalls::group() const {
  std::vector<Ended> calls = unsorted_;
  std::ranges::sort(calls, {}, [](const Ended& call) {
    return std::tuple(call.sample, call.request.prompt.size(), call.request.first_stream);
  });
  TreeBuilder sorted;
  for (const auto& [request, answer, tokens, sample] : calls)
    sorted.add_answer(request.prompt.span(), answer, tokens, sample);
  TextGroup result{.tree = (sorts_ ? sorted : tree_).build(), .prefill = prefill_};
  for (const Totals& episode : episodes_) {
    if (episode.is_truncated) result.truncated.push_back(static_cast<int>(result.lengths.size()));
    result.lengths.push_back(episode.tokens);
  }
  return result;
}

std::vector<int> AgentCalls::longest_answers() const {
  std::vector<int> lengths(episodes_.size());
  std::ranges::transform(episodes_, lengths.begin(), &Totals::longest_answer);
  return lengths;
}

}  // namespace sluice
