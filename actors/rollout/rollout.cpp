#include "actors/rollout/rollout.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "actors/protocol/names.h"
#include "learner/loss/advantages.h"

namespace sluice {
namespace {

constexpr auto kGroupTrack = "lease";

void penalize_length(const Objective& objective, const std::vector<int>& lengths,
                     GroupReady& ready) {
  Rewards& rewards = std::get<TextGroup>(ready.group).rewards;
  double total = 0;
  for (std::size_t sample = 0; sample < rewards.size(); ++sample) {
    std::optional<double>& reward = rewards[sample];
    if (!reward) continue;
    const double penalty = objective.length_reward(lengths[sample]);
    *reward += penalty;
    total += penalty;
    if (sample < ready.shown.size()) ready.shown[sample].reward = reward;
  }
  ready.metrics["length_penalty"] = total / count_scored(rewards);
}

// Adds to the worker's account of the samples what only their generation shows.
std::vector<ShownSample> with_lengths(std::vector<ShownSample> shown, const TextGroup& group) {
  shown.resize(std::min(shown.size(), group.lengths.size()));
  for (int sample = 0; sample < std::ssize(shown); ++sample) {
    shown[sample].tokens = group.lengths[sample];
    if (std::ranges::count(group.truncated, sample) > 0) shown[sample].finish_reason = "length";
  }
  return shown;
}

EvalScored eval_scored_of(const Scored& scored, const TextGroup& group, HeldOutLoss loss) {
  const auto samples = static_cast<double>(group.lengths.size());
  Metrics metrics = scored.metrics;
  metrics["completion_length"] =
      std::accumulate(group.lengths.begin(), group.lengths.end(), 0.0) / samples;
  metrics["truncated"] = static_cast<double>(group.truncated.size()) / samples;
  return {scored.lease,
          group.version_range(),
          scored.rewards,
          metrics,
          scored.judged,
          loss,
          with_lengths(scored.shown, group)};
}

}  // namespace

Rollout::Rollout(Config config, std::vector<Token> end_tokens, std::string worker, int worker_pid,
                 int max_prompt_tokens, int max_held_out_tokens)
    : config_(std::move(config)),
      objective_(config_.settled_objective()),
      end_tokens_(std::move(end_tokens)),
      max_prompt_tokens_(max_prompt_tokens),
      max_held_out_tokens_(max_held_out_tokens),
      worker_(std::move(worker)),
      watchdog_(config_.deadlines),
      worker_report_{worker_pid} {
  if (config_.sampling.ignore_eos) end_tokens_.clear();
}

void Rollout::on(const ActorId& from, const Heartbeat& heartbeat, Instant now, Outbox& out) {
  if (from.name != worker_) return;
  if (!std::exchange(worker_report_.ready, true)) {
    spdlog::info("{} is ready", worker_);
    watchdog_.expect(worker_, now);
    out.send(kManager, AskLeases{kMaxInFlight});
  }
  watchdog_.heard(worker_, heartbeat, now);
}

void Rollout::on(const ActorId& /*from*/, const Grant& grant, Instant /*now*/, Outbox& out) {
  const auto [entry, is_new] = active_leases_.try_emplace(grant.lease, ActiveLease{grant});
  if (!is_new) return;
  config_.task.has_agent() ? run_episodes(entry->second, out) : fetch(entry->second, out);
}

void Rollout::enter(ActiveLease& active, Stage stage, Outbox& out) {
  constexpr std::array kNames{"fetching", "generating", "scoring"};
  active.stage = stage;
  out.trace({kGroupTrack, active.grant.lease.value, kNames.at(static_cast<std::size_t>(stage))});
}

void Rollout::fetch(ActiveLease& active, Outbox& out) const {
  const Grant& grant = active.grant;
  enter(active, Stage::kFetching, out);
  out.send(worker_, FetchPrompt{grant.lease, grant.prompt.row, grant.prompt.held_out});
}

void Rollout::on(const ActorId& /*from*/, const LeaseRefused& refusal, Instant /*now*/,
                 Outbox& /*out*/) {
  if (std::exchange(last_refusal_, refusal.reason) == refusal.reason) return;
  spdlog::info("waiting for a lease, because {}", name_of(refusal.reason));
}

void Rollout::on(const ActorId& /*from*/, const Revoke& revoke, Instant /*now*/, Outbox& out) {
  if (const ActiveLease* active = find(revoke.lease, Stage::kGenerating)) {
    out.send(active->grant.server, Cancel{request_of(revoke.lease)});
  }
  if (active_leases_.contains(revoke.lease)) finish_lease(revoke.lease, out);
}

void Rollout::on(const ActorId& /*from*/, const Prompt& prompt, Instant /*now*/, Outbox& out) {
  ActiveLease* active = find(prompt.lease, Stage::kFetching);
  if (active == nullptr) return;
  if (!prompt.error.empty()) return fail(*active, prompt.error, out);
  const int limit = active->grant.prompt.held_out ? max_held_out_tokens_ : max_prompt_tokens_;
  if (prompt.tokens.size() > limit) {
    const std::string reason =
        fmt::format("with its environment's text the prompt has {} tokens, over the limit of {}",
                    prompt.tokens.size(), limit);
    if (config_.task.long_prompts == LongPrompts::kError) return fail(*active, reason, out);
    return end_untrained(*active, Outcome::kFiltered, reason, out);
  }
  enter(*active, Stage::kGenerating, out);
  active->prompt = prompt.tokens;
  ask_server(*active, out);
}

Request Rollout::request_for(const Grant& grant) const {
  const SamplingOptions& sampling = config_.sampling;
  Request request{.id = request_of(grant.lease),
                  .seed = config_.seed,
                  .prompt_id = grant.prompt,
                  .min_version = grant.version,
                  .samples = sampling.group_size,
                  .max_new_tokens = config_.max_new_tokens(grant.prompt.held_out),
                  .temperature = sampling.temperature,
                  .end_tokens = end_tokens_,
                  .prompt = {},
                  .truncation = config_.truncation(grant.prompt.held_out)};
  if (grant.prompt.held_out) {
    request.samples = config_.eval.samples;
    request.temperature = config_.eval.temperature_given(sampling.temperature);
  }
  return request;
}

void Rollout::ask_server(const ActiveLease& active, Outbox& out) const {
  if (!active.unscored.empty())
    return out.send(active.grant.server, Generate{active.unscored.front()});
  Request request = request_for(active.grant);
  request.prompt = active.prompt;
  if (config_.task.has_turns()) {
    request.max_turn_tokens = config_.sampling.max_turn_tokens.value_or(request.max_new_tokens);
  }
  out.send(active.grant.server, Generate{std::move(request)});
}

// The old server may still answer, and only the first answer to arrive is used. Episodes with
// tools or an environment restart, because their earlier turns are on the old server.
void Rollout::on(const ActorId& /*from*/, const Reroute& reroute, Instant /*now*/, Outbox& out) {
  if (ActiveLease* fetching = find(reroute.lease, Stage::kFetching)) {
    fetching->grant.server = reroute.server;
  } else if (ActiveLease* active = find(reroute.lease, Stage::kGenerating)) {
    out.send(std::exchange(active->grant.server, reroute.server),
             Cancel{request_of(reroute.lease)});
    if (active->calls) {
      for (Request& request : active->calls->move_to_new_server())
        out.send(reroute.server, Generate{std::move(request)});
      return;
    }
    ++active->round;
    config_.task.has_turns() ? fetch(*active, out) : ask_server(*active, out);
  }
}

// Only the server's own report keeps a generating lease alive, so the lease of a request that the
// server lost expires.
void Rollout::on(const ActorId& from, const Progress& progress, Instant /*now*/, Outbox& out) {
  LeaseHeartbeat heartbeat;
  for (const auto& [request, running, tokens] : progress.requests) {
    ActiveLease* active = find(lease_of(request), Stage::kGenerating);
    if (active == nullptr || active->grant.server != from.name) continue;
    if (active->calls) {
      active->calls->heard_from_server();
      continue;
    }
    const LeaseState state = running ? LeaseState::kRunning : LeaseState::kQueued;
    heartbeat.leases.push_back({lease_of(request), state, tokens});
  }
  out.send(kManager, std::move(heartbeat));
}

void Rollout::on(const ActorId& from, const RequestRejected& rejected, Instant /*now*/,
                 Outbox& out) {
  ActiveLease* active = find(lease_of(rejected.request), Stage::kGenerating);
  if (active == nullptr || rejected.rejection.cause == Rejection::Cause::kDuplicateId) return;
  if (active->calls) return pass_on(rejected, *active->calls, out);
  fail(*active, fmt::format("{} refused it: {}", from.name, rejected.rejection.reason), out);
}

void Rollout::on(const ActorId& from, const TurnEnded& ended, Instant /*now*/, Outbox& out) {
  const ActiveLease* active = find(lease_of(ended.turn.request), Stage::kGenerating);
  if (active == nullptr || active->grant.server != from.name) return;
  out.send(worker_, PlayTurn{active->round, ended.turn});
}

void Rollout::on(const ActorId& /*from*/, const TurnPlayed& played, Instant /*now*/, Outbox& out) {
  const ActiveLease* active = find(lease_of(played.reply.request), Stage::kGenerating);
  if (active == nullptr || active->round != played.round) return;
  out.send(active->grant.server, Continue{played.reply});
}

void Rollout::on(const ActorId& from, const Generated& generated, Instant /*now*/, Outbox& out) {
  const LeaseId lease = lease_of(generated.request);
  ActiveLease* active = find(lease, Stage::kGenerating);
  if (active == nullptr) return;
  if (active->calls) return pass_on(generated, *active->calls, out);
  if (generated.request.call > 0) return take_loss(*active, generated, out);
  if (from.name != active->grant.server) {
    if (config_.task.has_turns()) return;
    out.send(active->grant.server, Cancel{generated.request});
  }
  Score score{lease, active->grant.prompt.row, active->grant.version, generated.completions,
              active->grant.prompt.held_out};
  // These two are large, and only the learner needs them.
  score.completions.routing = {};
  score.completions.kept = {};
  out.send(worker_, std::move(score));
  await_scores(*active, text_group(active->prompt.span(), generated.completions), out);
}

void Rollout::await_scores(ActiveLease& active, TextGroup group, Outbox& out) {
  enter(active, Stage::kScoring, out);
  active.limited_lengths = group.lengths;
  active.group = std::move(group);
  out.send(kManager, LeaseHeartbeat{{{active.grant.lease, LeaseState::kRunning, 0}}});
}

void Rollout::on(const ActorId& /*from*/, const Scored& scored, Instant /*now*/, Outbox& out) {
  ActiveLease* active = find(scored.lease, Stage::kScoring);
  if (active == nullptr || scored.rewards.size() != active->group.lengths.size()) return;
  const PromptId prompt = active->grant.prompt;
  if (!scored.error.empty()) {
    out.send(kSupervisor, Warning{fmt::format("{}: {}", name_of(prompt), scored.error)});
  }
  TextGroup& group = active->group;
  const int usable = objective_.needs_rewards() || prompt.held_out
                         ? count_scored(scored.rewards)
                         : static_cast<int>(scored.rewards.size() - scored.broken.size());
  const bool compares = objective_.needs_rewards() && !prompt.held_out;
  if (usable < (compares ? kFewestScoredSamples : 1) && !config_.is_supervised()) {
    return end_untrained(
        *active, Outcome::kFailed, first_line(scored.error), out,
        prompt.held_out ? with_lengths(scored.shown, group) : std::vector<ShownSample>());
  }
  if (prompt.held_out) {
    out.send(kManager, eval_scored_of(scored, group, active->loss));
    return finish_lease(scored.lease, out);
  }
  group.rewards = scored.rewards;
  group.needs_rewards = objective_.needs_rewards();
  group.failed = static_cast<int>(scored.rewards.size()) - usable;
  if (!group.needs_rewards) group.masked = scored.broken;
  if (objective_.masks_truncated)
    group.masked.insert(group.masked.end(), group.truncated.begin(), group.truncated.end());
  if (std::string reason = scored.filtered.empty() ? reason_to_filter(group) : scored.filtered;
      !reason.empty())
    return end_untrained(*active, Outcome::kFiltered, std::move(reason), out);
  GroupReady ready{
      scored.lease,        prompt, group, scored.metrics, with_lengths(scored.shown, group),
      active->grant.source};
  if (objective_.overlong_tokens > 0) penalize_length(objective_, active->limited_lengths, ready);
  out.send(kLearner, std::move(ready));
  finish_lease(scored.lease, out);
}

std::string Rollout::reason_to_filter(const TextGroup& group) const {
  if (objective_.replaces_uniform_groups && spread_of(group.rewards).deviation == 0)
    return "its rewards were all equal (train.replace_uniform_groups)";
  if (!objective_.masks_truncated) return "";
  const std::vector<int> lengths = group.sampled_lengths();
  for (int sample = 0; sample < std::ssize(lengths); ++sample) {
    if (group.is_in_loss(sample) && lengths[sample] > 0) return "";
  }
  return "the length limit cut all its samples off (train.mask_truncated)";
}

void Rollout::on(const ActorId& /*from*/, const CallDemand& demand, Instant /*now*/, Outbox& out) {
  out.send(kSupervisor, demand);
}

void Rollout::on(const ActorId& /*from*/, const CallQuota& quota, Instant /*now*/,
                 Outbox& out) const {
  out.send(worker_, quota);
}

void Rollout::tick(Instant now, Outbox& out) {
  if (!watchdog_.watches(worker_)) watchdog_.expect(worker_, now);
  if (const auto cause = watchdog_.overdue(worker_, now)) worker_died({*cause}, out);
  worker_report_.silent_seconds = in_seconds(now - watchdog_.last_heard(worker_).value_or(now));
  out.send(kSupervisor, worker_report_);

  // The leases that wait on the worker are always reported. The worker gives each call its own
  // deadline, so a living worker answers every Score and starts every episode.
  LeaseHeartbeat report;
  for (auto& [lease, active] : active_leases_) {
    if (const auto state = active.calls ? active.calls->take_report() : std::nullopt)
      report.leases.push_back({lease, *state, INT64_MAX});
    if (active.stage == Stage::kScoring) report.leases.push_back({lease, LeaseState::kRunning, 0});
    if (active.stage == Stage::kFetching && (config_.task.has_turns() || config_.is_supervised())) {
      report.leases.push_back({lease, LeaseState::kScheduled, INT64_MAX});
    }
  }
  out.send(kManager, std::move(report));
}

void Rollout::recover(Outbox& out) {
  for (const auto& [lease, active] : std::exchange(active_leases_, {})) drop_episodes(lease, out);
  if (worker_report_.ready) out.send(kManager, AskLeases{kMaxInFlight});
}

void Rollout::worker_died(const ExitInfo& death, Outbox& out) {
  if (worker_report_.death) return;
  worker_report_.death = death;
  out.send(kSupervisor, worker_report_);
}

Rollout::ActiveLease* Rollout::find(LeaseId lease, Stage stage) {
  const auto found = active_leases_.find(lease);
  return found != active_leases_.end() && found->second.stage == stage ? &found->second : nullptr;
}

void Rollout::fail(const ActiveLease& active, const std::string& reason, Outbox& out) {
  out.send(kSupervisor, Warning{fmt::format("{}: {}", name_of(active.grant.prompt), reason)});
  end_untrained(active, Outcome::kFailed, first_line(reason), out);
}

void Rollout::end_untrained(const ActiveLease& active, Outcome outcome, std::string reason,
                            Outbox& out, std::vector<ShownSample> shown) {
  GiveUp message{active.grant.lease, outcome, std::move(reason), std::nullopt, std::move(shown)};
  if (active.group.tree.versions.size() > 0) message.versions = active.group.version_range();
  out.send(kManager, std::move(message));
  finish_lease(active.grant.lease, out);
}

void Rollout::finish_lease(LeaseId lease, Outbox& out) {
  active_leases_.erase(lease);
  drop_episodes(lease, out);
  out.send(kManager, AskLeases{1});
}

void Rollout::drop_episodes(LeaseId lease, Outbox& out) const {
  out.trace({kGroupTrack, lease.value});
  if (config_.task.has_episodes()) out.send(worker_, DropEpisodes{lease});
}

}  // namespace sluice
