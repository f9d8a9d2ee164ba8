#include "actors/learner/learner.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "actors/learner/step_summary.h"
#include "actors/learner/stored_groups.h"
#include "actors/protocol/names.h"
#include "learner/loss/advantages.h"
#include "learner/text/packing.h"
#include "runtime/base/errors.h"
#include "runtime/base/random.h"

namespace sluice {

Learner::Settings Learner::Settings::of(const Config& config, bool waits_for_checkpoint) {
  Settings settings{.micro_batch_tokens = config.learner.token_budget(),
                    .checkpoint = config.checkpoint,
                    .last_step = config.gate.last_step(),
                    .ranks = config.learner.ranks(),
                    .broadcast_deadline = config.deadlines.broadcast,
                    .is_sharded = config.learner.is_sharded(),
                    .takes_turns = config.serving.takes_turns(),
                    .waits_for_checkpoint = waits_for_checkpoint,
                    .skips_zero_advantages = config.task.traits().trains_language_model &&
                                             config.settled_objective().has_only_policy_term(),
                    .keeps_order = config.keeps_order(),
                    .has_fixed_versions = config.has_fixed_versions(),
                    .objective = config.settled_objective()};
  if (config.learns_from_whole_batches()) settings.minibatches = config.optimizer.minibatches;
  if (config.checkpoint.keep_best > 0) settings.steps_between_evaluations = config.eval.every;
  return settings;
}

Learner::Learner(const Settings& settings)
    : settings_(settings),
      broadcaster_(settings.broadcast_deadline, settings.takes_turns),
      tokens_shared_(settings.ranks),
      minibatches_(settings.ranks),
      queue_(settings.micro_batch_tokens, settings.keeps_order) {}

void Learner::recover(Outbox& /*out*/) {
  stop_.request_stop();
  give_up_.request_stop();
  broadcaster_.cancel();
  *this = Learner(settings_);
}

std::optional<LearnerJob> Learner::next_job() {
  if (order_) return std::exchange(order_, std::nullopt);
  if (snapshot_due_ && !saving_)
    return SnapshotJob{settings_.has_fixed_versions ? encode_groups(ahead_) : Frame()};
  if (stopping_ || !queue_.has_pack(batch_complete_) || can_order_update()) return std::nullopt;
  accumulating_ = true;
  return AccumulateJob{queue_.take_pack()};
}

void Learner::tell_other_ranks(const Message& order, Outbox& out) const {
  for (int rank = 1; rank < settings_.ranks; ++rank) out.send(learner_name(rank), order);
}

std::set<int> Learner::ranks_from(int first) const {
  std::set<int> ranks;
  for (int rank = first; rank < settings_.ranks; ++rank) ranks.insert(rank);
  return ranks;
}

void Learner::tick(Instant now, Outbox& out) {
  advance_broadcast(now, out);
  out.send(kSupervisor, LearnerWaitReport{wait(), broadcaster_.waiting_for()});
}

std::optional<Wait> Learner::wait() const {
  const auto on = [](int rank, const char* what, Step step) {
    return Wait{fmt::format("{} to {} {}", learner_name(rank), what, step.value),
                learner_name(rank)};
  };
  if (!ranks_loading_.empty()) return on(*ranks_loading_.begin(), "load version", trained_);
  if (is_writing() &&
      (snapshot_due_ || stopping_ || trained_ == settings_.last_step || waiting_for_disk_since_)) {
    return on(parts_written_ % settings_.ranks, "write the checkpoint of step", snapshot_of_);
  }
  if (stopping_ || updating_) return std::nullopt;
  if (ranks_not_ready_.empty())
    return can_order_update() ? broadcaster_.waiting_for() : std::nullopt;
  return on(*ranks_not_ready_.begin(), "train step", trained_ + 1);
}

// ---- Loading

void Learner::on(const ActorId& /*from*/, const Restore& restore, Instant /*now*/, Outbox& out) {
  order_ = LoadJob{restore.step, settings_.has_fixed_versions};
  tell_other_ranks(restore, out);
  loaded_ = {};
  ranks_loading_ = ranks_from(0);
  trained_ = snapshot_of_ = restore.step;
}

void Learner::finished(const Loaded& loaded, Instant now, Outbox& out) {
  loaded_.weights = loaded.weights;
  loaded_.process_group = loaded.process_group;
  loaded_.groups = loaded.groups;
  rank_loaded(0, loaded.damage, now, out);
}

void Learner::on(const ActorId& from, const ShardLoaded& loaded, Instant now, Outbox& out) {
  rank_loaded(index_of(from.name), loaded.damage, now, out);
}

void Learner::rank_loaded(int rank, const std::string& damage, Instant now, Outbox& out) {
  if (!damage.empty()) loaded_.damage = damage;
  if (ranks_loading_.erase(rank) == 0 || !ranks_loading_.empty()) return;
  if (!loaded_.damage.empty()) return out.send(kSupervisor, CannotRestore{loaded_.damage});
  spdlog::info("loaded version {}", trained_.value);
  saved_at_ = now;
  Restored restored{publish(std::exchange(loaded_.weights, {}), now, out)};
  for (GroupReady& ready : decode_groups(std::exchange(loaded_.groups, {}))) {
    restored.stored.push_back(version_range(ready.group));
    ready.lease = {std::ssize(restored.stored)};
    stored_[ready.lease] = ready;
  }
  out.send(kSupervisor, std::move(restored));
}

// ---- Learning

void Learner::on(const ActorId& /*from*/, const GroupReady& ready, Instant /*now*/, Outbox& out) {
  if (!stored_.emplace(ready.lease, ready).second) return;
  out.send(kManager, GroupStored{ready.lease, version_range(ready.group)});
}

void Learner::on(const ActorId& /*from*/, const Revoke& revoke, Instant /*now*/, Outbox& /*out*/) {
  stored_.erase(revoke.lease);
}

void Learner::on(const ActorId& /*from*/, const Train& train, Instant now, Outbox& out) {
  INVARIANT(train.step == trained_ + 1 && !batch_complete_);
  for (const LeaseId lease : train.leases) {
    INVARIANT(stored_.contains(lease));
    batch_.push_back(std::move(stored_.extract(lease).mapped()));
  }
  if (settings_.skips_zero_advantages) skip_zero_advantages(train);
  if (!settings_.minibatches) {
    std::vector<Group> groups;
    for (const GroupReady& ready : std::span(batch_).last(train.leases.size()))
      groups.push_back(ready.group);
    assign_to_ranks(std::move(groups), 0, out);
  } else if (train.complete) {
    share_out_minibatches(*settings_.minibatches, out);
  }
  batch_complete_ = train.complete;
  if (batch_complete_) {
    ranks_not_ready_ = ranks_from(1);
    tell_other_ranks(BatchEnds{}, out);
  }
  say_if_caught_up(out);  // All of the new groups may have gone to other ranks.
  update_if_ready(now, out);
}

void Learner::on(const ActorId& /*from*/, const AllowUpdate& allow, Instant now, Outbox& out) {
  std::vector<GroupReady>& ahead = ahead_of_update_.emplace();
  for (const LeaseId lease : allow.ahead) ahead.push_back(stored_.at(lease));
  update_if_ready(now, out);
}

// If that would leave the whole batch without a pass, one sample stays, so that the step still
// measures the log-prob gap.
void Learner::skip_zero_advantages(const Train& train) {
  for (GroupReady& ready : std::span(batch_).last(train.leases.size())) {
    auto& group = std::get<TextGroup>(ready.group);
    group.skipped = samples_without_advantage(group.rewards);
  }
  const auto has_work = [](const GroupReady& ready) { return packed_size(ready.group) > 0; };
  if (!train.complete) return;
  // A failed episode that has task.failure_reward may be without tokens.
  std::vector<int>& skipped = std::get<TextGroup>(batch_.back().group).skipped;
  while (!skipped.empty() && std::ranges::none_of(batch_, has_work)) skipped.pop_back();
}

void Learner::say_if_caught_up(Outbox& out) const {
  const bool awaits_allowance = settings_.has_fixed_versions && !ahead_of_update_;
  if (accumulating_ || queue_.has_pack(batch_complete_) || (batch_complete_ && !awaits_allowance))
    return;
  out.send(kManager, CaughtUp{trained_ + 1, std::ssize(batch_)});
}

// Assigns the largest group first, each to the rank that has the fewest tokens so far.
void Learner::assign_to_ranks(std::vector<Group> groups, int minibatch, Outbox& out) {
  // Groups that keep their order must get the same ranks however many arrive together.
  if (!settings_.keeps_order || settings_.minibatches)
    std::ranges::stable_sort(groups, std::greater(), packed_size);
  for (const Group& group : groups) {
    const auto rank =
        static_cast<int>(std::ranges::min_element(tokens_shared_) - tokens_shared_.begin());
    tokens_shared_[rank] += packed_size(group);
    minibatches_[rank].push_back(minibatch);
    if (rank == 0) {
      queue_.add(group);
    } else {
      out.send(learner_name(rank), AssignGroup{group});
    }
  }
}

// The ranks synchronize after each minibatch, so each minibatch is balanced separately. Groups are
// assigned to minibatches by a hash of their prompts, because the order of arrival would put short
// groups together and would vary from run to run.
void Learner::share_out_minibatches(int count, Outbox& out) {
  std::vector<GroupReady> order = batch_;
  std::ranges::sort(order, {}, [](const GroupReady& ready) {
    return random_bits({ready.prompt.epoch, ready.prompt.row});
  });
  for (int minibatch = 0; minibatch < count; ++minibatch) {
    std::vector<Group> groups;
    for (std::size_t i = minibatch; i < order.size(); i += count) groups.push_back(order[i].group);
    std::ranges::fill(tokens_shared_, 0);
    assign_to_ranks(std::move(groups), minibatch, out);
  }
}

void Learner::finished(const Accumulated& /*accumulated*/, Instant now, Outbox& out) {
  last_work_ = now;
  accumulating_ = false;
  say_if_caught_up(out);
  update_if_ready(now, out);
}

void Learner::on(const ActorId& from, const ReadyToUpdate& /*ready*/, Instant now, Outbox& out) {
  ranks_not_ready_.erase(index_of(from.name));
  update_if_ready(now, out);
}

// With several ranks, the backward pass of the last pack (the groups of one micro-batch) overlaps
// the gradient sync, so that pack is left for the update job.
bool Learner::can_order_update() const {
  if (!batch_complete_ || snapshot_due_) return false;
  if (settings_.has_fixed_versions && !ahead_of_update_) return false;
  return settings_.ranks > 1 ? queue_.is_one_pack_at_most() : queue_.empty();
}

void Learner::update_if_ready(Instant now, Outbox& out) {
  if (updating_ || stopping_ || !can_order_update()) return;
  if (!ranks_not_ready_.empty()) return;
  if (settings_.waits_for_checkpoint && is_writing()) {
    waiting_for_disk_since_ = waiting_for_disk_since_.value_or(now);
    return;
  }
  held_up_ += now - std::exchange(waiting_for_disk_since_, std::nullopt).value_or(now);
  if (!broadcaster_.acquire(out)) return;
  updating_ = true;
  GroupRank group_rank{loaded_.process_group, 0, settings_.ranks};
  const auto dealt = std::exchange(minibatches_, std::vector<std::vector<int>>(settings_.ranks));
  order_ = UpdateJob{trained_ + 1,      queue_.take_pack(), group_rank,
                     stop_.get_token(), dealt[0],           give_up_.get_token()};
  while (++group_rank.rank < group_rank.size) {
    out.send(learner_name(group_rank.rank),
             Update{trained_ + 1, group_rank, dealt[group_rank.rank]});
  }
}

void Learner::finished(Updated updated, Instant now, Outbox& out) {
  const Step step = trained_ + 1;
  const std::vector<GroupReady> batch = std::exchange(batch_, {});
  std::ranges::fill(tokens_shared_, 0);
  batch_complete_ = updating_ = false;
  const auto ahead = std::exchange(ahead_of_update_, std::nullopt);
  broadcaster_.release();
  updated.checkpoint_wait += in_seconds(std::exchange(held_up_, {}));
  if (updated.weights) {
    spdlog::info("published version {}", step.value);
    trained_ = step;
    if (ahead) ahead_ = *ahead;
    snapshot_due_ = step == settings_.last_step ||
                    step.value % settings_.steps_between_evaluations.value_or(kMaxSteps) == 0 ||
                    settings_.checkpoint.due(step, saving_ ? Duration() : now - saved_at_);
    out.send(kManager, Published{publish(*updated.weights, now, out),
                                 summarize(step, batch, updated, settings_.objective),
                                 snapshot_due_, updated.copying_seconds});
  } else if (!stopping_) {
    out.send(kManager, StepNotFinite{step});
  }
  if (stopping_) become_idle(now, out);
  broadcaster_.advance(now, out);
}

// ---- Publishing
// Servers that fetch their weights never send BroadcastReady, so no broadcast begins for them.

PublishedWeights Learner::publish(const Offer& offer, Instant now, Outbox& out) {
  const GatherJob gather{{loaded_.process_group, 0, settings_.ranks}, stop_.get_token()};
  broadcaster_.set_latest(published_by(trained_),
                          settings_.is_sharded ? std::optional(gather) : std::nullopt);
  broadcaster_.advance(now, out);
  return {published_by(trained_), offer.handle, offer.source};
}

// An update may be waiting for the broadcast to end.
void Learner::advance_broadcast(Instant now, Outbox& out) {
  broadcaster_.advance(now, out);
  update_if_ready(now, out);
}

void Learner::on(const ActorId& from, const BroadcastReady& report, Instant now, Outbox& out) {
  broadcaster_.on_ready(from, report, now);
  advance_broadcast(now, out);
}

void Learner::on(const ActorId& from, const MissedRound& missed, Instant now, Outbox& out) {
  broadcaster_.on_missed_round(from, missed, out);
  advance_broadcast(now, out);
}

void Learner::on(const ActorId& from, const Suspended& suspended, Instant now, Outbox& out) {
  broadcaster_.on_suspended(from, suspended);
  advance_broadcast(now, out);
}

void Learner::on(const ActorId& /*from*/, const Lost& lost, Instant now, Outbox& out) {
  broadcaster_.lost(lost.actor);
  advance_broadcast(now, out);
}

void Learner::finished(const ProcessGroupCreated& created, Instant now, Outbox& out) {
  broadcaster_.on_group_created(created, now);
  advance_broadcast(now, out);
}

void Learner::finished(const Sent& sent, Instant now, Outbox& out) {
  broadcaster_.on_sent(sent, out);
  advance_broadcast(now, out);
}

// ---- Checkpoints

void Learner::finished(const SnapshotTaken& taken, Instant now, Outbox& out) {
  if (batch_complete_ && queue_.empty()) held_up_ = now - last_work_;
  snapshot_of_ = trained_;
  snapshot_due_ = false;
  saving_ = true;
  snapshot_ = taken;
  write_ = {taken.snapshot, out.recovery()};
  parts_written_ = 0;
  tell_other_ranks(TakeSnapshot{}, out);
  update_if_ready(now, out);
}

std::optional<std::variant<WriteJob>> Learner::next_background_job() {
  return std::exchange(write_, std::nullopt);
}

void Learner::finished(const Written& written, Instant now, Outbox& out) {
  if (!written.error.empty()) return out.send(kSupervisor, CannotWrite{written.error});
  part_written(written.so_far, now, out);
}

void Learner::on(const ActorId& /*from*/, const ShardWritten& written, Instant now, Outbox& out) {
  part_written(written.so_far, now, out);
}

void Learner::part_written(const RunningChecksums& so_far, Instant now, Outbox& out) {
  const int next_rank = ++parts_written_ % settings_.ranks;
  if (next_rank > 0) return out.send(learner_name(next_rank), WriteShard{so_far});
  if (is_writing()) {
    write_ = {snapshot_.snapshot, out.recovery(), so_far};
    return;
  }
  snapshot_.snapshot.reset();
  spdlog::info("wrote the tensors of step {}", snapshot_of_.value);
  out.send(kSupervisor, TensorsWritten{snapshot_of_, conclude(so_far)});
  update_if_ready(now, out);
}

void Learner::on(const ActorId& /*from*/, const Committed& /*committed*/, Instant now,
                 Outbox& /*out*/) {
  saving_ = false;
  saved_at_ = now;
}

void Learner::on(const ActorId& /*from*/, const StopTraining& /*stop*/, Instant now, Outbox& out) {
  stopping_ = true;
  give_up_.request_stop();
  if (!updating_) become_idle(now, out);
}

// The last weights may still have to be evaluated, so the servers get them back.
void Learner::become_idle(Instant now, Outbox& out) {
  broadcaster_.release();
  broadcaster_.advance(now, out);
  snapshot_due_ = trained_ > snapshot_of_;
  out.send(kSupervisor, Stopped{trained_});
}

}  // namespace sluice
