#pragma once

#include <deque>
#include <list>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "generation/scheduler/model_limits.h"
#include "generation/scheduler/options.h"
#include "generation/scheduler/request.h"
#include "generation/scheduler/sequence_group.h"
#include "generation/scheduler/step_plan.h"
#include "runtime/base/clock.h"

namespace sluice {

// Plans continuous batching with chunked prefill and preemption, on integers and without tensors. A
// group is the samples of one request. Groups are served first come, first served, and the oldest
// always advances, so every accepted request ends. Each plan is later followed by one `apply`.
class Scheduler {
 public:
  struct Finished {
    RequestId id;
    Completions completions;
  };

  Scheduler(const SchedulerOptions& options, ModelLimits limits);

  [[nodiscard]] std::optional<Rejection> submit(const Request& request);
  void cancel(RequestId id);

  // Call this between two steps when the weights change. The KV cache of the older weights is
  // dropped and computed again, and no request or sampled token is lost. Nothing is planned before
  // the first call.
  void set_version(PolicyVersion version);
  [[nodiscard]] std::optional<PolicyVersion> version() const { return version_; }

  // While this is false, only the groups that are running advance. Set it between two steps.
  void set_admitting(bool admits) { admits_ = admits; }
  [[nodiscard]] bool is_admitting() const { return admits_; }

  // Call this between two steps. It returns nothing if there is no work.
  [[nodiscard]] std::optional<StepPlan> plan();
  // Plans the step after the one that is under way, if both just decode every running sample. A
  // sample that ends in the first step still runs in the second, where its draw is ignored.
  [[nodiscard]] std::optional<StepPlan> plan_ahead();
  [[nodiscard]] bool is_between_steps() const { return steps_.empty(); }
  // Takes one token for each sample request of the oldest plan, and returns the finished groups. If
  // routing is recorded, `routing` has the experts of every token in that plan's batch.
  [[nodiscard]] std::vector<Finished> apply(std::span<const SampledToken> drawn,
                                            std::span<const ExpertId> routing = {},
                                            Duration time = {});
  [[nodiscard]] std::vector<Turn> take_ended_turns() { return std::exchange(ended_turns_, {}); }
  // Resumes a paused sample with an observation, and ignores a sample that is not paused. Returns
  // the group if this ended its last sample.
  [[nodiscard]] std::optional<Finished> resume(const Turn& reply);

  [[nodiscard]] std::vector<RequestProgress> progress() const;
  [[nodiscard]] std::vector<SampleId> decoding() const;
  // Returns the samples that get a token from the oldest plan.
  [[nodiscard]] std::vector<SampleId> drawing() const;

  // Describes the running groups, for the choice between interrupting them and letting them finish.
  struct Running {
    int active_samples = 0;  // Those that are neither finished nor paused.
    std::int64_t cached_tokens = 0;
    // A sample is expected to end where the longest recent one did, or at its limit if it is past
    // that.
    int steps_left = 0;
  };
  [[nodiscard]] Running running() const;
  [[nodiscard]] bool is_idle() const { return running_.empty(); }  // Groups may still be waiting.
  [[nodiscard]] const CachePools& pools() const { return pools_; }
  [[nodiscard]] std::int64_t preemptions() const { return preemptions_; }

 private:
  using Queue = std::list<SequenceGroup>;
  struct Place {
    Queue::iterator group;
    bool running = false;
  };

  // What `apply` needs to know of a plan.
  struct Step {
    // An entry is emptied if its sample ends, or is cancelled, before the token is applied.
    std::vector<std::optional<SampleId>> draws;
    std::vector<std::int64_t> routed_slots;
    double repeated_share = 0;
  };

  [[nodiscard]] StepPlan begin_step(StepPlan plan);
  void ignore_draws(RequestId request, std::optional<int> sample);
  [[nodiscard]] std::optional<Rejection> validate(const Request& request) const;
  [[nodiscard]] std::optional<Finished> take_if_finished(const SequenceGroup& group, int sample);
  void plan_samples(SequenceGroup& group, StepPlan& plan);
  void plan_prompt(SequenceGroup& group, StepPlan& plan);
  void admit(PolicyVersion version, StepPlan& plan);
  [[nodiscard]] bool make_room(SequenceGroup& group, int sample);
  void requeue_youngest();
  [[nodiscard]] bool is_long(const SequenceGroup& group) const;
  [[nodiscard]] int budget_left(const StepPlan& plan) const;

  SchedulerOptions options_;
  ModelLimits limits_;
  CachePools pools_;
  RoutingCache routing_;
  std::optional<PolicyVersion> version_;
  Queue waiting_;
  Queue running_;
  std::map<RequestId, Place> places_;
  bool admits_ = true;
  // The length of the longest sample that has finished on this version, and on the one before.
  int longest_sample_ = 0;
  int longest_earlier_sample_ = 0;
  std::deque<Step> steps_;  // The plans that have yet to be applied.
  // Whether a new plan would only decode the samples of the last plan once more.
  bool is_steady_ = false;
  // The time of the steps since a group last finished, and the part that repeated tokens took.
  double seconds_ = 0;
  double repeating_seconds_ = 0;
  std::vector<Turn> ended_turns_;
  // The next three members describe the plan that is being made.
  bool short_of_blocks_ = false;  // Whether a running sample found too few free blocks.
  int long_prompts_ = 0;          // The number of long prompts that are prefilling.
  int shared_tokens_ = 0;         // The prefix cache hits of newly admitted groups, in tokens.
  std::int64_t preemptions_ = 0;
};

}  // namespace sluice
