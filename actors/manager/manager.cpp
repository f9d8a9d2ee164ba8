// Implements the manager, which leases prompts to rollout actors, routes them to generation
// servers, and forms the learner's batches. A lease's `tokens` are its load on its server, which is
// 0 once its group is generated.

#include "actors/manager/manager.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "actors/manager/gate.h"
#include "actors/manager/waiting.h"
#include "actors/manager/work_stealing.h"
#include "actors/protocol/names.h"
#include "runtime/base/errors.h"

namespace sluice {
namespace {

// A prompt fails at this many strikes. A strike is a crash or hang that was traced to the prompt.
constexpr int kMaxStrikes = 3;
// An agent's episodes start again once their calls have been on more dead servers than this.
constexpr int kMaxServerDeaths = 2;

LiveSettings settings_at_launch(const Config& config) {
  LiveSettings settings{config.routing};
  for (int index = 0; index < config.servers(); ++index) {
    settings.servers.push_back(generation_name(index));
  }
  return settings;
}

PromptOrder order_of(const Config& config, const Inputs& inputs, std::int64_t drawn) {
  return {inputs.parts(), config.task.shuffle && config.task.traits().has_data_set, config.seed,
          drawn};
}

}  // namespace

Manager::Manager(Config config, Inputs inputs)
    : config_(std::move(config)),
      inputs_(std::move(inputs)),
      planned_steps_(inputs_.last_step(config_.gate).value),
      order_(order_of(config_, inputs_, 0)),
      servers_(settings_at_launch(config_)),
      failure_streaks_(config_.gate, config_.deadlines.heartbeat) {
  config_.gate.steps = planned_steps_;
}

void Manager::recover(Outbox& /*out*/) {
  config_.gate.steps = planned_steps_;
  *this = Manager(std::move(config_), std::move(inputs_));
}

void Manager::on(const ActorId& /*from*/, const Begin& begin, Instant now, Outbox& out) {
  INVARIANT(!servers_.published());
  forming_ = step_that_trains(begin.weights.version);
  order_ = order_of(config_, inputs_, begin.data.drawn);
  returns_.add(begin.data.returns);
  if (config_.gate.stops_at(begin.data.reward))
    config_.gate.steps = static_cast<int>(begin.weights.version.value);
  if (begin.evaluates) evaluation_.emplace(begin.weights.version, config_.eval, inputs_, now);
  take_over(begin, now);
  last_event_ = now;
  servers_.publish(begin.weights, out);
  if (config_.keeps_order()) advance(now, out);
}

// The unfinished prompts whose groups the learner has loaded become leases that are done.
void Manager::take_over(const Begin& begin, Instant now) {
  const std::vector<Attempt>& unfinished = begin.data.unfinished;
  for (std::size_t i = 0; i < unfinished.size(); ++i) {
    Attempt attempt = unfinished[i];
    attempt.place = static_cast<std::int64_t>(i) - std::ssize(unfinished);
    if (i >= begin.stored.size()) {
      ledger_.wait(attempt);
      continue;
    }
    const VersionRange versions = begin.stored[i];
    ledger_.finish(
        ledger_.grant({attempt, {}, {}, due_step(config_.gate, versions.oldest), 0, now, now}),
        versions);
  }
}

void Manager::on(const ActorId& /*from*/, const LiveSettings& settings, Instant now, Outbox& out) {
  config_.gate.max_concurrent = settings.max_concurrent;
  servers_.settings(settings);
  advance(now, out);
}

void Manager::on(const ActorId& /*from*/, const Lost& lost, Instant now, Outbox& out) {
  const bool is_rollout = role_of(lost.actor.name) == Role::kRollout;
  if (is_rollout) {
    // Expecting a higher start number makes the manager ignore the dead actor's messages that are
    // still in transit.
    hear({lost.actor.name, lost.actor.start + 1}, now);
    cross_host_retry_.forget(lost.actor);
  }
  if (!is_rollout || !config_.task.traits().has_generation_servers) servers_.lost(lost.actor);
  std::vector<LeaseId> orphans;
  for (const auto& [id, lease] : ledger_.open()) {
    if (holds(lost.actor, id) || (lease.server == lost.actor && lease.tokens > 0)) {
      orphans.push_back(id);
    }
  }
  for (const LeaseId id : orphans) {
    if (const Lease& lease = *ledger_.find(id);
        lease.server == lost.actor && outlives_its_server(lease)) {
      stranded_.insert(id);
      continue;
    }
    Attempt attempt = revoke(id, out).attempt;
    // A death is traced to a prompt only if the actor had no other. Otherwise each prompt counts a
    // crash, and repeated crashes make the gate run it with fewer others.
    if (lost.by_a_prompt) ++(orphans.size() == 1 ? attempt.strikes : attempt.crashes);
    try_again(attempt, lost.cause, out);
  }
  advance(now, out);
}

// A lease is rerouted at no cost to its holder if the dead server had stolen it, or if an agent is
// waiting for the answers. Both have a limit, in case the prompt is the cause of the death.
bool Manager::outlives_its_server(const Lease& lease) const {
  if (!config_.task.has_agent()) return lease.moved && !lease.spared && servers_.any_takes_work();
  return lease.server_deaths < kMaxServerDeaths && lease.attempt.strikes == 0 &&
         lease.attempt.crashes == 0;
}

void Manager::reroute_stranded(Instant now, Outbox& out) {
  if (stranded_.empty() || !servers_.any_takes_work()) return;
  for (const LeaseId id : std::exchange(stranded_, {})) {
    if (const Lease* lease = ledger_.find(id); lease != nullptr && lease->tokens > 0)
      reroute(id, servers_.route(ledger_, now), /*spared=*/true, now, out);
  }
}

void Manager::on(const ActorId& from, const AskLeases& ask, Instant now, Outbox& out) {
  Client* client = hear(from, now);
  if (client == nullptr || ask.count < 1) return;
  client->asked += ask.count;
  cross_host_retry_.register_actor(from);
  advance(now, out);
  if (const auto cause = refusal_reason(); cause && client->asked > 0) {
    out.send(from.name, LeaseRefused{*cause});
  }
}

void Manager::on(const ActorId& from, const LeaseHeartbeat& heartbeat, Instant now, Outbox& out) {
  hear(from, now);
  bool freed_a_server = false;
  for (const auto& [id, state, tokens] : heartbeat.leases) {
    if (!holds(from, id) || state >= LeaseState::kDone) continue;
    const Lease& lease = *ledger_.find(id);
    freed_a_server |=
        lease.tokens > 0 && tokens == 0 && ledger_.load_on(lease.server.name).requests == 1;
    ledger_.report(id, state, tokens, now);
  }
  if (freed_a_server) steal_work(now, out);
  clock_.enter(activity(), now, out);
}

void Manager::on(const ActorId& from, const GiveUp& give_up, Instant now, Outbox& out) {
  // A late report is ignored, because the prompt has been queued to be leased again.
  if (!holds(from, give_up.lease)) return;
  const Lease lease = ledger_.end(give_up.lease);
  record_success(lease);
  if (give_up.outcome == Outcome::kFiltered) {
    confirm_healthy(lease, out);
  } else if (servers_.settings().several_hosts &&
             cross_host_retry_.failed(from, lease.attempt.prompt, give_up.reason)) {
    wait(lease.attempt);
    return advance(now, out);
  }
  pass_on_samples(lease.attempt.prompt, give_up.shown, out);
  end_untrained(lease.attempt.prompt, give_up.outcome, give_up.versions, give_up.reason, out);
  if (!lease.attempt.prompt.held_out) {
    failure_streaks_.group_untrained(give_up.outcome, give_up.reason);
  } else if (give_up.outcome == Outcome::kFailed) {
    failure_streaks_.group_untrained(give_up.outcome, "held out: " + give_up.reason);
  }
  advance(now, out);
}

void Manager::on(const ActorId& from, const EvalScored& scored, Instant now, Outbox& out) {
  if (!evaluation_ || !holds(from, scored.lease)) return;
  const Lease lease = ledger_.end(scored.lease);
  INVARIANT(lease.attempt.prompt.held_out && scored.versions.oldest == evaluation_->version() &&
            scored.versions.newest == evaluation_->version());
  pass_on_samples(lease.attempt.prompt, scored.shown, out);
  evaluation_->add(scored.rewards, scored.judged, scored.metrics, scored.loss,
                   inputs_.source_of(lease.attempt.prompt).name);
  record_success(lease);
  confirm_healthy(lease, out);
  failure_streaks_.group_done();
  advance(now, out);
}

void Manager::pass_on_samples(PromptId prompt, const std::vector<ShownSample>& shown,
                              Outbox& out) const {
  if (!evaluation_ || shown.empty()) return;
  out.send(kSupervisor, HeldOutSamples{step_that_publishes(evaluation_->version()), prompt, shown});
}

void Manager::on(const ActorId& from, const Serving& serving, Instant now, Outbox& out) {
  servers_.on_report(from, serving.version, now, out);
  servers_.note_other_load(from, {serving.other_requests, serving.other_tokens});
  advance(now, out);
}

void Manager::on(const ActorId& from, const GroupStored& stored, Instant now, Outbox& out) {
  const Lease* lease = ledger_.find(stored.lease);
  if (lease == nullptr) return out.send(from.name, Revoke{stored.lease});
  INVARIANT(due_step(config_.gate, stored.versions.oldest) >= lease->due);
  record_success(*lease);
  confirm_healthy(*lease, out);
  ledger_.finish(stored.lease, stored.versions);
  failure_streaks_.group_done();
  advance(now, out);
}

void Manager::on(const ActorId& /*from*/, const CaughtUp& caught_up, Instant now, Outbox& out) {
  if (caught_up.step == forming_) groups_learned_ = caught_up.groups;
  clock_.enter(activity(), now, out);
}

void Manager::on(const ActorId& /*from*/, const Published& published, Instant now, Outbox& out) {
  if (!is_whole_batch(step_that_publishes(published.weights.version))) return;
  record_step(published, now, out);
  servers_.publish(published.weights, out);
  advance(now, out);
}

void Manager::on(const ActorId& /*from*/, const StepNotFinite& failure, Instant now, Outbox& out) {
  if (!is_whole_batch(failure.step)) return;
  const std::string reason = fmt::format("the gradient of step {} was not finite", forming_.value);
  out.send(kSupervisor, Warning{reason + "; it was not applied"});
  for (const Lease& lease : ledger_.end_batch()) {
    end_untrained(lease.attempt.prompt, Outcome::kFailed, lease.versions, reason, out);
  }
  groups_learned_ = 0;
  has_allowed_update_ = false;
  failure_streaks_.step_not_finite();
  advance(now, out);
}

void Manager::tick(Instant now, Outbox& out) {
  std::vector<LeaseId> lapsed;
  for (const auto& [id, lease] : ledger_.open()) {
    if (lease.tokens > 0 && stranded_.contains(id)) continue;
    if (lease.state != LeaseState::kDone && now - lease.reported > config_.deadlines.heartbeat) {
      lapsed.push_back(id);
    }
  }
  for (const LeaseId id : lapsed) expire(id, now, out);
  advance(now, out);
  steal_work(now, out);
  const LeaseCounts leases = survey(ledger_, now);
  const Wait cause = evaluation_
                         ? waiting_for(*evaluation_, ledger_, servers_, last_event_, now)
                         : waiting_for(config_.gate, ledger_, servers_, forming_, last_event_, now);
  // The last field says whether the learner waits for rewards: its batch is incomplete, and most
  // groups in flight are being scored.
  out.send(kSupervisor,
           Waiting{cause, leases, std::exchange(productive_, {}),
                   holding_nothing(servers_.settings().draining, ledger_),
                   !is_whole_batch(forming_) && 2 * leases.scoring > ledger_.in_flight()});
}

// Notes that a rollout actor is alive, and returns its record. Returns null if the sender is a
// process that has been replaced.
Manager::Client* Manager::hear(const ActorId& from, Instant now) {
  Client& client = clients_[from.name];
  if (from.start < client.start) return nullptr;
  if (from.start > client.start) client = {from.start};
  client.heard = now;
  return &client;
}

bool Manager::is_well(const ActorId& holder, Instant now) const {
  const Client& client = clients_.at(holder.name);
  return client.start == holder.start && now - client.heard <= kMaxReportAge;
}

bool Manager::holds(const ActorId& holder, LeaseId id) const {
  const Lease* lease = ledger_.find(id);
  return lease != nullptr && lease->holder == holder && lease->state != LeaseState::kDone;
}

bool Manager::needs_server(PromptId prompt) const {
  return config_.task.traits().has_generation_servers &&
         (prompt.held_out || !config_.is_supervised());
}

std::optional<PolicyVersion> Manager::version_to_grant() const {
  if (config_.is_supervised() && next_held_out() == nullptr) return servers_.published();
  return servers_.any_takes_work() ? servers_.served() : std::nullopt;
}

std::optional<RefusalReason> Manager::refusal_reason() const {
  const std::optional<PolicyVersion> served = version_to_grant();
  if (!served) return RefusalReason::kNoWeights;
  if (const Attempt* held_out = next_held_out()) {
    if (served < servers_.published()) return RefusalReason::kNoWeights;
    return has_room_to_evaluate(config_, ledger_, *held_out)
               ? std::nullopt
               : std::optional(RefusalReason::kCapacity);
  }
  return reason_to_refuse(config_.gate, ledger_, forming_, *served, config_.has_fixed_versions());
}

bool Manager::is_whole_batch(Step step) const {
  return step == forming_ && ledger_.batch_size() == config_.gate.groups_per_step;
}

Activity Manager::activity() const {
  if (ledger_.batch_size() > groups_learned_) return Activity::kLearning;
  if (ledger_.generating() > 0) return Activity::kGenerating;
  if (ledger_.in_flight() > 0) return Activity::kScoring;
  return !config_.is_supervised() && servers_.served() < servers_.published()
             ? Activity::kPublishing
             : Activity::kWaiting;
}

std::int64_t Manager::load_of(PromptId prompt) const {
  if (config_.task.kind() == TaskKind::kControl) return config_.control.steps_per_group();
  if (!needs_server(prompt)) return 0;
  return tokens_promised(inputs_.tokens_in(prompt),
                         prompt.held_out ? config_.eval.samples : config_.sampling.group_size,
                         config_.max_new_tokens(prompt.held_out));
}

// Takes every action that the current state allows.
void Manager::advance(Instant now, Outbox& out) {
  if (given_up_) return;
  if (const auto cause = failure_streaks_.reason_to_stop()) {
    given_up_ = true;
    return out.send(kSupervisor, FatalError{*cause});
  }
  if (evaluation_ && evaluation_->left() == 0) {
    out.send(kSupervisor, Evaluated{evaluation_->row(now)});
    evaluation_.reset();
  }
  reroute_stranded(now, out);
  fill_batch(now, out);
  allow_update_if_due(out);
  grant_leases(now, out);
  clock_.enter(activity(), now, out);
}

void Manager::fill_batch(Instant now, Outbox& out) {
  if (forming_ > config_.gate.last_step()) return;
  std::vector<LeaseId> leases;
  while (const auto id = config_.keeps_order() ? next_in_order(config_.gate, ledger_)
                                               : next_for_batch(config_.gate, ledger_, forming_)) {
    // The batch is kept one group short, so that the weights do not change during an evaluation.
    if (evaluation_ && ledger_.batch_size() + 1 == config_.gate.groups_per_step) break;
    INVARIANT(ledger_.find(*id)->due >= forming_);
    ledger_.add_to_batch(*id);
    leases.push_back(*id);
  }
  if (leases.empty()) return;
  last_event_ = now;
  out.send(kLearner, Train{forming_, leases, is_whole_batch(forming_)});
}

void Manager::allow_update_if_due(Outbox& out) {
  if (!config_.has_fixed_versions() || has_allowed_update_ || !is_whole_batch(forming_) ||
      !has_sampled_ahead(config_.gate, ledger_)) {
    return;
  }
  has_allowed_update_ = true;
  out.send(kLearner, AllowUpdate{ledger_.in_draw_order()});
}

void Manager::grant_leases(Instant now, Outbox& out) {
  // Ranks a rollout actor by whether it can take a lease at all, then by whether it is trusted with
  // the next prompt, and then by its open requests. Every rollout actor keeps its requests plus its
  // leases constant, so the actor with the most open requests has the least work.
  const auto priority_of = [&](const auto& entry) {
    const auto& [name, client] = entry;
    if (now - client.heard > kMaxReportAge || client.asked == 0)
      return std::tuple(false, false, client.asked);
    const ActorId id{name, client.start};
    const Attempt* next = next_held_out() != nullptr ? next_held_out() : ledger_.next_waiting();
    // A prompt that is being retried should not go to an actor that has only ever failed.
    const bool should_avoid = next != nullptr &&
                              cross_host_retry_.needs_retry_elsewhere(next->prompt) &&
                              cross_host_retry_.is_suspect(id);
    return std::tuple(!servers_.settings().draining.contains(id), !should_avoid, client.asked);
  };
  while (!refusal_reason()) {
    const PolicyVersion served = version_to_grant().value_or(PolicyVersion());
    const auto chosen = std::ranges::max_element(clients_, {}, priority_of);
    if (chosen == clients_.end() || !std::get<0>(priority_of(*chosen))) return;
    auto& [name, client] = *chosen;
    --client.asked;
    const Attempt attempt = next_attempt(out);
    const ActorId holder{name, client.start};
    const ActorId server = needs_server(attempt.prompt) ? servers_.route(ledger_, now) : holder;
    const LeaseId id = ledger_.grant({.attempt = attempt,
                                      .holder = holder,
                                      .server = server,
                                      .due = due_step(config_.gate, served),
                                      .tokens = load_of(attempt.prompt),
                                      .granted = now,
                                      .reported = now,
                                      .version = served});
    out.send(name, Grant{id, attempt.prompt, server.name, served,
                         inputs_.source_of(attempt.prompt).name});
    clock_.start(now);
  }
}

void Manager::steal_work(Instant now, Outbox& out) {
  if (ledger_.queues().empty()) return;
  for (const auto& [thief, version] : servers_.idle(ledger_, now)) {
    for (const LeaseId id : leases_to_steal(ledger_, version)) {
      spdlog::info("{} takes lease {} from {}", thief.name, id.value,
                   ledger_.find(id)->server.name);
      reroute(id, thief, /*spared=*/false, now, out);
    }
  }
}

void Manager::reroute(LeaseId id, const ActorId& server, bool spared, Instant now, Outbox& out) {
  ledger_.move(id, server, spared, now);
  out.send(ledger_.find(id)->holder.name, Reroute{id, server.name});
}

Attempt Manager::next_attempt(Outbox& out) {
  if (evaluation_ && next_held_out() != nullptr) return evaluation_->take();
  if (const auto waiting = ledger_.take_waiting()) return *waiting;
  while (true) {  // The loop ends, because the launcher has checked that some row is short enough.
    const PromptId prompt = order_.next();
    const int length = inputs_.tokens_in(prompt);
    if (length <= inputs_.max_prompt_tokens) return {.prompt = prompt, .place = order_.drawn()};
    end_untrained(prompt, Outcome::kFiltered, std::nullopt,
                  fmt::format("the prompt has {} tokens, over the limit of {}", length,
                              inputs_.max_prompt_tokens),
                  out);
  }
}

void Manager::record_step(const Published& published, Instant now, Outbox& out) {
  StepSummary summary = published.summary;
  Metrics& metrics = summary.metrics;
  clock_.end_step(now, published.copying_seconds, metrics);
  metrics["filtered_groups"] = untrained_[Outcome::kFiltered];
  metrics["failed_groups"] = untrained_[Outcome::kFailed];
  const std::optional<double> reward = reward_for_target(summary);
  if (config_.gate.stops_at(reward)) config_.gate.steps = static_cast<int>(forming_.value);

  std::vector<LedgerRow> rows;
  for (const Lease& lease : ledger_.end_batch()) {
    rows.push_back(row_of(lease.attempt.prompt, Outcome::kTrained, lease.versions, ""));
  }
  spdlog::info("step {} is trained", forming_.value);
  out.send(kSupervisor,
           StepTrained{{forming_, std::move(summary), std::move(rows)},
                       {order_.drawn(), ledger_.unfinished(), returns_.values(), reward},
                       published.checkpoint_follows});
  if (config_.evaluates_after(forming_, config_.gate.last_step())) {
    evaluation_.emplace(published_by(forming_), config_.eval, inputs_, now);
  }
  forming_ = forming_ + 1;
  last_event_ = now;
  groups_learned_ = 0;
  has_allowed_update_ = false;
  untrained_.clear();
  failure_streaks_.step_done();
}

// Returns the reward to compare with train.stop_at_reward. For a control task, this first adds the
// reward to the step's metrics, and the reward counts only once it averages enough episodes.
std::optional<double> Manager::reward_for_target(StepSummary& summary) {
  Metrics& metrics = summary.metrics;
  if (config_.task.kind() == TaskKind::kControl) {
    returns_.add(std::exchange(summary.returns, {}));
    metrics["reward"] = returns_.mean();
    metrics["env_steps"] = static_cast<double>(forming_.value) * metrics["transitions"];
    if (!returns_.is_full()) return std::nullopt;
  }
  return metrics.contains("reward") ? std::optional(metrics.at("reward")) : std::nullopt;
}

// No weights have sampled SFT's tokens.
LedgerRow Manager::row_of(PromptId prompt, Outcome outcome, std::optional<VersionRange> versions,
                          const std::string& reason) const {
  const SourceRows source = inputs_.source_of(prompt);
  return {forming_,
          prompt,
          outcome,
          config_.is_supervised() ? std::nullopt : versions,
          reason,
          source.name,
          prompt.row - source.first};
}

void Manager::wait(const Attempt& attempt) {
  if (evaluation_ && attempt.prompt.held_out) return evaluation_->wait(attempt);
  config_.keeps_order() ? ledger_.wait_in_order(attempt) : ledger_.wait(attempt);
}

void Manager::expire(LeaseId id, Instant now, Outbox& out) {
  Lease lease = revoke(id, out);
  out.send(kSupervisor, Warning{fmt::format("the lease of {} expired: {} held it, {} on {}",
                                            name_of(lease.attempt.prompt), lease.holder.name,
                                            name_of(lease.state), lease.server.name)});
  // The prompt is to blame only if it was being generated, and both its server and its holder are
  // healthy.
  if (lease.state != LeaseState::kScheduled && lease.tokens > 0 && is_well(lease.holder, now) &&
      servers_.is_healthy(lease.server, now)) {
    ++lease.attempt.strikes;
  }
  if (is_well(lease.holder, now)) {
    failure_streaks_.lease_expired(lease.holder.name,
                                   lease.tokens > 0 ? lease.server.name : kLearner, now);
  }
  try_again(lease.attempt, "it hung", out);
}

Lease Manager::revoke(LeaseId id, Outbox& out) {
  Lease lease = ledger_.end(id);
  out.send(lease.holder.name, Revoke{id});
  // The manager cancels the request itself, because the holder may be gone.
  if (lease.tokens > 0 && lease.server != lease.holder)
    out.send(lease.server.name, Cancel{request_of(id)});
  return lease;
}

void Manager::try_again(const Attempt& attempt, const std::string& failure, Outbox& out) {
  // Crashes must not decide what a reproducible trial trains on. If they go on, the trial fails.
  if (attempt.strikes < kMaxStrikes || config_.gate.reproducible) return wait(attempt);
  const std::string reason =
      fmt::format("{} attempts failed. In the last, {}", kMaxStrikes, failure);
  out.send(kSupervisor, Warning{fmt::format("{}: {}", name_of(attempt.prompt), reason)});
  end_untrained(attempt.prompt, Outcome::kFailed, std::nullopt, reason, out);
  failure_streaks_.group_untrained(Outcome::kFailed, reason);
}

void Manager::record_success(const Lease& lease) {
  productive_.insert({lease.holder.name, lease.server.name});
}

// Notes that the lease's holder can score groups. That may prove that an actor which failed the
// same prompt is faulty.
void Manager::confirm_healthy(const Lease& lease, Outbox& out) {
  if (auto faulty = cross_host_retry_.scored(lease.holder, lease.attempt.prompt))
    out.send(kSupervisor, *faulty);
}

void Manager::end_untrained(PromptId prompt, Outcome outcome, std::optional<VersionRange> versions,
                            const std::string& reason, Outbox& out) {
  if (evaluation_ && prompt.held_out) {
    const std::string source = inputs_.source_of(prompt).name;
    return outcome == Outcome::kFiltered ? evaluation_->skip(source) : evaluation_->fail(source);
  }
  ++untrained_[outcome];
  out.send(kSupervisor, PromptUntrained{row_of(prompt, outcome, versions, reason)});
}

}  // namespace sluice
