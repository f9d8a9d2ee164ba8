#include "generation/scheduler/samples.h"

#include <algorithm>
#include <utility>

#include "runtime/base/random.h"

namespace sluice {

Samples::Samples(Request request, std::shared_ptr<const StopStrings> stop)
    : request_(std::move(request)),
      stop_(request_.scored.empty() ? std::move(stop) : nullptr),
      samples_(request_.samples) {}

bool Samples::paused(int sample) const {
  return sample >= 0 && sample < request_.samples && samples_[sample].paused;
}

int Samples::unfinished() const {
  return static_cast<int>(std::ranges::count(samples_, false, &Sample::finished));
}

int Samples::room_in_turn(int sample) const {
  const int room = request_.max_new_tokens - length(sample);
  if (!request_.max_turn_tokens) return room;
  const auto written = static_cast<int>(length(sample) - samples_[sample].turn_start());
  return std::min(room, *request_.max_turn_tokens - written);
}

RequestProgress Samples::progress(bool running) const {
  return {request_.id, running || length(0) > 0,
          tokens_promised(request_.prompt.size(), unfinished(), request_.max_new_tokens)};
}

double Samples::uniform(int sample, int position, int which) const {
  const PromptId& prompt = request_.prompt_id;
  const std::int64_t epoch = prompt.held_out ? -1 : prompt.epoch;
  return random_fraction(
      {request_.seed, epoch, prompt.row, request_.first_stream + sample, position, which});
}

void Samples::append(int sample, const SampledToken& drawn, PolicyVersion version) {
  Sample& state = samples_[sample];
  state.tokens.push_back(drawn.token);
  state.logprobs.push_back(drawn.logprob);
  state.versions.push_back(version);
  // Only the learner needs the kept tokens.
  if (request_.truncation.most_kept() > 0 && !request_.prompt_id.held_out)
    state.kept.push_back(drawn.kept);
  state.has_ended = std::ranges::count(request_.end_tokens, drawn.token) > 0 ||
                    (stop_ && stop_->ends_with(drawn.token, state.tail));
  (request_.max_turn_tokens ? state.paused : state.finished) =
      state.has_ended || room_in_turn(sample) == 0;
}

Turn Samples::last_turn(int sample) const {
  const Sample& state = samples_[sample];
  return {request_.id, sample, {state.tokens.begin() + state.turn_start(), state.tokens.end()}};
}

void Samples::resume(int sample, std::span<const Token> reply) {
  Sample& state = samples_[sample];
  state.paused = false;
  state.finished = reply.empty() || length(sample) + std::ssize(reply) >= request_.max_new_tokens;
  if (state.finished) return;
  state.observations.push_back({length(sample), std::ssize(reply)});
  state.tokens.insert(state.tokens.end(), reply.begin(), reply.end());
  state.tail.clear();
  state.logprobs.resize(state.tokens.size());
  if (!state.kept.empty()) state.kept.resize(state.tokens.size());
  state.versions.resize(state.tokens.size(), PolicyVersion(state.versions.back()));
}

Completions Samples::completions() const {
  const auto joined = [this]<class T>(std::vector<T> Sample::* field, std::vector<T> all = {}) {
    for (const Sample& sample : samples_) {
      all.insert(all.end(), (sample.*field).begin(), (sample.*field).end());
    }
    return Array<T>(std::move(all));
  };
  Completions result{
      {}, {}, joined(&Sample::tokens), joined(&Sample::logprobs), joined(&Sample::versions)};
  result.routing = joined(&Sample::routing, prompt_routing_);
  std::int64_t offset = 0;
  std::vector<std::vector<Token>> kept;
  for (const Sample& sample : samples_) {
    for (const auto& [start, length] : sample.observations)
      result.observations.push_back({offset + start, length});
    if (!sample.has_ended) result.truncated.push_back(static_cast<int>(result.lengths.size()));
    kept.insert(kept.end(), sample.kept.begin(), sample.kept.end());
    offset += result.lengths.emplace_back(static_cast<int>(sample.tokens.size()));
  }
  result.kept = KeptTokens::of(kept);
  return result;
}

}  // namespace sluice
