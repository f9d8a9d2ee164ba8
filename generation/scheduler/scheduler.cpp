#include "generation/scheduler/scheduler.h"

#include <algorithm>

#include "runtime/base/errors.h"

namespace sluice {

Scheduler::Scheduler(const SchedulerOptions& options, ModelLimits limits)
    : options_(options), limits_(limits), pools_(options), routing_(options.model.routing_width) {}

std::optional<Rejection> Scheduler::submit(const Request& request) {
  if (auto fault = validate(request)) return fault;
  places_[request.id] = {waiting_.emplace(waiting_.end(), request)};
  return std::nullopt;
}

std::optional<Rejection> Scheduler::validate(const Request& request) const {
  if (places_.contains(request.id)) return duplicate(request.id);
  if (auto fault = limits_.validate(request)) return fault;
  // Samples can run one after another, so the cache needs room for only one of them.
  BlockCounts blocks = pools_.blocks_for(static_cast<int>(request.prompt.size()));
  blocks += pools_.blocks_for(request.max_new_tokens);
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
}

void Scheduler::set_version(PolicyVersion version) {
  INVARIANT(draws_.empty());
  version_ = version;
  while (!running_.empty()) requeue_youngest();
  pools_.full.forget_prefixes();
  pools_.windowed.forget_prefixes();
}

std::optional<StepPlan> Scheduler::plan() {
  INVARIANT(draws_.empty());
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
  if (!short_of_blocks_) admit(*version_, plan);
  if (plan.batch.size() == 0) return std::nullopt;
  draws_ = plan.sample_requests;
  routing_.expect(plan.batch);
  return plan;
}

void Scheduler::plan_samples(SequenceGroup& group, StepPlan& plan) {
  for (int sample = 0; sample < group.request().samples && budget_left(plan) > 0; ++sample) {
    if (group.samples().finished(sample) || group.samples().paused(sample)) continue;
    if (!make_room(group, sample)) return;
    // With a sliding window, a sequence has room for only one chunk beyond the window.
    const int chunk = pools_.window ? options_.long_prompt_tokens : options_.token_budget;
    group.plan_sample(sample, std::min(chunk, budget_left(plan)), pools_, plan);
  }
}

void Scheduler::plan_prompt(SequenceGroup& group, StepPlan& plan) {
  if (is_long(group)) ++long_prompts_;
  const int budget = std::min(budget_left(plan), options_.long_prompt_tokens);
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
                                                  std::span<const ExpertId> routing) {
  INVARIANT(version_ && drawn.size() == draws_.size());
  routing_.store(routing);
  std::vector<Finished> finished;
  for (std::size_t i = 0; i < drawn.size(); ++i) {
    const SampleRequest& draw = draws_[i];
    const auto place = places_.find(draw.request);
    // The request was cancelled during the step.
    if (place == places_.end() || !place->second.running) continue;
    SequenceGroup& group = *place->second.group;
    if (routing_.is_in_use()) group.record_routing(draw.sample, routing_, pools_);
    group.append(draw.sample, drawn[i], *version_, pools_);
    if (group.samples().paused(draw.sample))
      ended_turns_.push_back(group.samples().last_turn(draw.sample));
    if (auto whole = take_if_finished(group, draw.sample)) finished.push_back(std::move(*whole));
  }
  draws_.clear();
  return finished;
}

std::optional<Scheduler::Finished> Scheduler::resume(const Turn& reply) {
  const auto place = places_.find(reply.request);
  if (place == places_.end()) return std::nullopt;
  SequenceGroup& group = *place->second.group;
  if (!group.samples().paused(reply.sample)) return std::nullopt;
  group.resume(reply.sample, limits_.readable(reply), pools_);
  return take_if_finished(group, reply.sample);
}

std::optional<Scheduler::Finished> Scheduler::take_if_finished(const SequenceGroup& group,
                                                               int sample) {
  if (!group.samples().finished(sample) || group.samples().unfinished() > 0) return std::nullopt;
  Finished whole{group.request().id, group.completions()};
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
  result.reserve(draws_.size());
  for (const SampleRequest& draw : draws_) result.push_back({draw.request, draw.sample});
  return result;
}

bool Scheduler::is_long(const SequenceGroup& group) const {
  return group.prompt_length() > options_.long_prompt_tokens;
}

// Tokens found in the prefix cache count against the budget, since attention on a GPU copies them
// for each prompt that shares them.
int Scheduler::budget_left(const StepPlan& plan) const {
  return options_.token_budget - static_cast<int>(plan.batch.size()) - shared_tokens_;
}

}  // namespace sluice
