#pragma once

#include <list>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "generation/scheduler/block_pool.h"
#include "generation/scheduler/model_limits.h"
#include "generation/scheduler/options.h"
#include "generation/scheduler/request.h"
#include "generation/scheduler/sequence_group.h"
#include "generation/scheduler/step_plan.h"

namespace sluice {

// Continuous batching, on integers. Groups go first come, first served, and the oldest always
// advances, so that every request that is accepted ends. Call plan and apply in turn.
class Scheduler {
 public:
  struct Finished {
    RequestId id;
    Completions completions;
  };

  Scheduler(const SchedulerOptions& options, ModelLimits limits);

  [[nodiscard]] std::optional<Rejection> submit(const Request& request);
  void cancel(RequestId id);

  // Call between two steps. What older weights cached is dropped, to be computed again; no request
  // and no sampled token is lost. Nothing is planned before the first call.
  void set_version(PolicyVersion version);
  [[nodiscard]] std::optional<PolicyVersion> version() const { return version_; }

  [[nodiscard]] std::optional<StepPlan> plan();  // Empty if there is nothing to do.
  // Takes a token for each of the last plan's draws.
  [[nodiscard]] std::vector<Finished> apply(std::span<const SampledToken> drawn);
  [[nodiscard]] std::vector<Turn> take_ended_turns() { return std::exchange(ended_turns_, {}); }
  // Does nothing unless that sample is paused. The request ends with the last of its samples.
  [[nodiscard]] std::optional<Finished> resume(const Turn& reply);

  [[nodiscard]] std::vector<RequestProgress> progress() const;
  [[nodiscard]] std::vector<SampleId> decoding() const;
  [[nodiscard]] std::vector<SampleId> drawing() const;  // Those that the last plan draws for.
  [[nodiscard]] const BlockPool& pool() const { return pool_; }
  [[nodiscard]] std::int64_t preemptions() const { return preemptions_; }

 private:
  using Queue = std::list<SequenceGroup>;
  struct Place {
    Queue::iterator group;
    bool running = false;
  };

  [[nodiscard]] std::optional<Rejection> fault_in(const Request& request) const;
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
  BlockPool pool_;
  std::optional<PolicyVersion> version_;
  Queue waiting_;
  Queue running_;
  std::map<RequestId, Place> places_;
  std::vector<SampleRequest> draws_;  // Of the last plan.
  std::vector<Turn> ended_turns_;
  bool short_of_blocks_ = false;  // In the plan being made.
  int long_prompts_ = 0;          // In the plan being made.
  int shared_tokens_ = 0;         // By the groups that it admits.
  std::int64_t preemptions_ = 0;
};

}  // namespace sluice
