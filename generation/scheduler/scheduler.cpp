#include "generation/scheduler/scheduler.h"

#include <algorithm>

#include "runtime/base/errors.h"

namespace sluice {

Scheduler::Scheduler(const SchedulerOptions& options, ModelLimits limits)
    : options_(options),
      limits_(std::move(limits)),
      pools_(options),
      routing_(options.model.routing_width) {}

std::optional<Rejection> Scheduler::submit(const Request& request) {
  if (auto fault = validate(request)) return fault;
  places_[request.id] = {waiting_.emplace(waiting_.end(), Samples(request, limits_.stop))};
  is_steady_ = false;
  return std::nullopt;
}

std::optional<Rejection> Scheduler::validate(const Request& request) const {
  if (places_.contains(request.id)) return duplicate(request.id);
  if (auto fault = limits_.validate(request)) return fault;
  // Samples can run one after another, so the cache needs room for only one of them.
  BlockCounts blocks = pools_.blocks_for(static_cast<int>(request.prompt.size()));
  blocks += pools_.blocks_for(request.most_added());
  if (!blocks.fits_in(pools_.total())) {
    return Rejection{
        Rejection::Cause::kNeverFits,
        fmt::format("it needs {} blocks and the cache has {} (generation.cache_tokens)",
                    blocks.full, pools_.full.total())};
  }
  return std::nullopt;
}

void Scheduler::cancel(RequestId id) {
  const auto place = places_.extract(id);
  if (!place) return;
  const auto [group, running] = place.mapped();
  group->evict(pools_);
  (running ? running_ : waiting_).erase(group);
  ignore_draws(id, std::nullopt);
}

// The blocks that the sample or group has freed may let a waiting group in.
void Scheduler::ignore_draws(RequestId request, std::optional<int> sample) {
  is_steady_ = is_steady_ && waiting_.empty();
  for (Step& step : steps_) {
    for (std::optional<SampleId>& draw : step.draws) {
      if (draw && draw->request == request && (!sample || draw->sample == sample)) draw.reset();
    }
  }
}

void Scheduler::set_version(PolicyVersion version) {
  INVARIANT(is_between_steps());
  version_ = version;
  longest_earlier_sample_ = std::exchange(longest_sample_, 0);
  while (!running_.empty()) requeue_youngest();
  pools_.full.forget_prefixes();
  pools_.windowed.forget_prefixes();
}

std::optional<StepPlan> Scheduler::plan() {
  INVARIANT(is_between_steps());
  if (!version_) return std::nullopt;
  StepPlan plan;
  short_of_blocks_ = false;
  long_prompts_ = shared_tokens_ = 0;
  // The oldest group goes first, so that a preempted group has nothing in this plan yet.
  for (SequenceGroup& group : running_) {
    if (!group.prefilling()) plan_samples(group, plan);
  }
  for (SequenceGroup& group : running_) {
    if (group.prefilling()) plan_prompt(group, plan);
  }
  if (admits_ && !short_of_blocks_) admit(*version_, plan);
  if (plan.batch.size() == 0) return std::nullopt;
  is_steady_ = plan.only_decodes() && plan.batch.size() == running().active_samples &&
               !short_of_blocks_ && long_prompts_ == 0 && shared_tokens_ == 0;
  return begin_step(std::move(plan));
}

std::optional<StepPlan> Scheduler::plan_ahead() {
  INVARIANT(steps_.size() == 1);
  if (!is_steady_) return std::nullopt;
  StepPlan plan;
  std::vector<std::pair<SequenceGroup*, int>> continuing;
  const std::vector<std::optional<SampleId>>& draws = steps_.front().draws;
  for (std::int64_t index = 0; index < std::ssize(draws); ++index) {
    const std::optional<SampleId>& draw = draws[index];
    if (!draw) continue;
    SequenceGroup& group = *places_.at(draw->request).group;
    if (group.samples().room_in_turn(draw->sample) == 1) continue;  // This draw is its last.
    if (!group.reserve_ahead(draw->sample, pools_)) return std::nullopt;
    continuing.emplace_back(&group, draw->sample);
    plan.previous_draws.push_back(index);
  }
  if (continuing.empty()) return std::nullopt;
  for (const auto& [group, sample] : continuing) group->plan_ahead(sample, pools_, plan);
  return begin_step(std::move(plan));
}

StepPlan Scheduler::begin_step(StepPlan plan) {
  Step& step = steps_.emplace_back();
  for (const SampleRequest& draw : plan.sample_requests)
    step.draws.emplace_back(SampleId{draw.request, draw.sample});
  if (routing_.is_in_use()) step.routed_slots = own_slots(plan.batch.spans);
  step.repeated_share = static_cast<double>(plan.repeated_tokens) / plan.batch.size();
  return plan;
}

void Scheduler::plan_samples(SequenceGroup& group, StepPlan& plan) {
  for (int sample = 0; sample < group.request().samples && budget_left(plan) > 0; ++sample) {
    if (group.samples().finished(sample) || group.samples().paused(sample)) continue;
    if (!make_room(group, sample)) return;
    // With a sliding window, a sequence has room for only one chunk beyond the window.
    const int chunk = pools_.window ? options_.chunk_tokens() : options_.step_tokens();
    group.plan_sample(sample, std::min(chunk, budget_left(plan)), pools_, plan);
  }
}

void Scheduler::plan_prompt(SequenceGroup& group, StepPlan& plan) {
  if (is_long(group)) ++long_prompts_;
  const int budget = std::min(budget_left(plan), options_.chunk_tokens());
  if (budget > 0) group.plan_prompt(budget, pools_, plan);
}

// A group may be overtaken while it waits for weights, or because `max_long_prompts` are
// prefilling, but never while it waits for blocks. So a long prompt that is first in line is
// admitted as soon as another long prompt ends.
void Scheduler::admit(PolicyVersion version, StepPlan& plan) {
  for (auto next = waiting_.begin(); next != waiting_.end() && budget_left(plan) > 0;) {
    const auto group = next++;
    if (group->request().min_version > version) continue;
    if (is_long(*group) && long_prompts_ >= options_.max_long_prompts) continue;
    group->share_prefix(pools_);
    if (!running_.empty() && !group->rest_fits(pools_)) return group->evict(pools_);
    const int shared = group->prompt_cached();
    running_.splice(running_.end(), waiting_, group);
    places_.at(group->request().id).running = true;
    group->start(pools_);
    plan_prompt(*group, plan);
    shared_tokens_ += shared;
  }
}

// Preempts younger groups, and then this group's later samples, until the sample has its blocks.
bool Scheduler::make_room(SequenceGroup& group, int sample) {
  while (!group.reserve(sample, pools_)) {
    short_of_blocks_ = true;
    if (&group != &running_.back()) {
      requeue_youngest();
    } else if (!group.evict_last_sample_after(sample, pools_)) {
      return false;
    }
    ++preemptions_;
  }
  return true;
}

void Scheduler::requeue_youngest() {
  running_.back().evict(pools_);
  places_.at(running_.back().request().id).running = false;
  waiting_.splice(waiting_.begin(), running_, std::prev(running_.end()));
}

std::vector<Scheduler::Finished> Scheduler::apply(std::span<const SampledToken> drawn,
                                                  std::span<const ExpertId> routing,
                                                  Duration time) {
  const Step step = std::move(steps_.at(0));
  steps_.pop_front();
  INVARIANT(version_ && drawn.size() == step.draws.size());
  routing_.store(step.routed_slots, routing);
  seconds_ += in_seconds(time);
  repeating_seconds_ += in_seconds(time) * step.repeated_share;
  std::vector<Finished> finished;
  for (std::size_t i = 0; i < drawn.size(); ++i) {
    const std::optional<SampleId>& draw = step.draws[i];
    if (!draw) continue;
    const auto [request, sample] = *draw;
    SequenceGroup& group = *places_.at(request).group;
    if (routing_.is_in_use()) group.record_routing(sample, routing_, pools_);
    group.append(sample, drawn[i], *version_, pools_);
    const Samples& samples = group.samples();
    if (samples.paused(sample)) ended_turns_.push_back(samples.last_turn(sample));
    if (samples.paused(sample) || samples.finished(sample)) ignore_draws(request, sample);
    if (auto whole = take_if_finished(group, sample)) finished.push_back(std::move(*whole));
  }
  return finished;
}

std::optional<Scheduler::Finished> Scheduler::resume(const Turn& reply) {
  const auto place = places_.find(reply.request);
  if (place == places_.end()) return std::nullopt;
  SequenceGroup& group = *place->second.group;
  if (!group.samples().paused(reply.sample)) return std::nullopt;
  is_steady_ = false;
  group.resume(reply.sample, limits_.readable(reply), pools_);
  return take_if_finished(group, reply.sample);
}

std::optional<Scheduler::Finished> Scheduler::take_if_finished(const SequenceGroup& group,
                                                               int sample) {
  if (!group.samples().finished(sample)) return std::nullopt;
  longest_sample_ = std::max(longest_sample_, group.samples().length(sample));
  if (group.samples().unfinished() > 0) return std::nullopt;
  Finished whole{group.request().id, group.completions()};
  whole.completions.prefill.server_seconds = std::exchange(seconds_, 0);
  whole.completions.prefill.repeating_seconds = std::exchange(repeating_seconds_, 0);
  cancel(whole.id);
  return whole;
}

std::vector<RequestProgress> Scheduler::progress() const {
  std::vector<RequestProgress> result;
  result.reserve(places_.size());
  for (const auto& [id, place] : places_)
    result.push_back(place.group->samples().progress(place.running));
  return result;
}

std::vector<SampleId> Scheduler::decoding() const {
  std::vector<SampleId> result;
  for (const SequenceGroup& group : running_) {
    for (int sample = 0; sample < group.request().samples; ++sample) {
      if (group.is_decoding(sample)) result.push_back({group.request().id, sample});
    }
  }
  return result;
}

std::vector<SampleId> Scheduler::drawing() const {
  std::vector<SampleId> result;
  for (const std::optional<SampleId>& draw : steps_.at(0).draws) {
    if (draw) result.push_back(*draw);
  }
  return result;
}

Scheduler::Running Scheduler::running() const {
  Running all;
  const int longest = std::max(longest_sample_, longest_earlier_sample_);
  for (const SequenceGroup& group : running_) {
    all.cached_tokens += group.tokens_cached();
    const Samples& samples = group.samples();
    for (int sample = 0; sample < group.request().samples; ++sample) {
      if (samples.finished(sample)) continue;
      if (!samples.paused(sample)) ++all.active_samples;
      const int length = samples.length(sample);
      const int end = length < longest ? longest : group.request().max_new_tokens;
      all.steps_left = std::max(all.steps_left, end - length);
    }
  }
  return all;
}

bool Scheduler::is_long(const SequenceGroup& group) const {
  return group.prompt_length() > options_.chunk_tokens();
}

// Tokens found in the prefix cache count against the budget, since attention on a GPU copies them
// for each prompt that shares them.
int Scheduler::budget_left(const StepPlan& plan) const {
  if (std::ssize(plan.batch.spans) == SchedulerOptions::kMaxSpans) return 0;
  return options_.step_tokens() - static_cast<int>(plan.batch.size()) - shared_tokens_;
}

}  // namespace sluice
