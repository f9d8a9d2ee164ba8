#include "actors/generation/remote_generation.h"

#include <spdlog/spdlog.h>

#include "actors/protocol/names.h"
#include "runtime/config/options.h"

namespace sluice {

RemoteGeneration::RemoteGeneration(const SglangServer::Settings& settings, ModelLimits limits,
                                   int group_size, Recovery recovery)
    : deadlines_(settings.deadlines),
      limits_(std::move(limits)),
      group_size_(group_size),
      recovery_(recovery),
      server_(settings) {
  server_.recover(recovery);
}

// ---- Requests

void RemoteGeneration::on(const ActorId& from, const Generate& generate, Instant /*now*/,
                          Outbox& out) {
  const Request& request = generate.request;
  const auto fault =
      groups_.contains(request.id) ? duplicate(request.id) : limits_.validate(request);
  requesters_.admit(from, request.id, fault, out);
  if (fault) return;
  groups_.try_emplace(request.id, request, limits_.stop);
  for (int sample = 0; sample < request.samples; ++sample) ready_.emplace(request.id, sample);
}

void RemoteGeneration::on(const ActorId& /*from*/, const Continue& next, Instant /*now*/,
                          Outbox& out) {
  const Turn& reply = next.reply;
  const auto group = groups_.find(reply.request);
  if (group == groups_.end() || !group->second.paused(reply.sample)) return;
  group->second.resume(reply.sample, limits_.readable(reply));
  move_on({reply.request, reply.sample}, out);
}

void RemoteGeneration::on(const ActorId& /*from*/, const Cancel& cancel, Instant /*now*/,
                          Outbox& /*out*/) {
  for (const RequestId id : requesters_.cancelled_by(cancel)) drop(id);
}

std::vector<HttpOutbox::Order> RemoteGeneration::next_calls() {
  constexpr std::size_t kMaxCalls = 2048;  // Each call takes a connection.
  const std::optional<PolicyVersion> version =
      server_.is_ready() ? server_.version() : std::nullopt;
  for (auto next = ready_.begin(); version && next != ready_.end() && calls_.size() < kMaxCalls;) {
    const auto place = next++;
    const Samples& group = groups_.at(place->first);
    if (group.request().min_version > *version) continue;
    calls_[http_.send(sglang::generate(group, place->second))] = {*place, *version};
    ready_.erase(place);
  }
  own_peak_.requests = std::max(own_peak_.requests, std::ssize(calls_));
  return http_.take();
}

void RemoteGeneration::finished(const HttpReply& reply, Instant now, Outbox& out) {
  const std::optional<PolicyVersion> before = server_.version();
  server_.on(reply, now, http_, out);
  note_load();
  if (const auto version = server_.version(); version && version != before) {
    spdlog::info("serving version {}; {} active requests", version->value, groups_.size());
    receiver_.end_swap();
    report(out);
  }
  const auto entry = calls_.extract(reply.id);
  if (!entry) return;
  const Call& call = entry.mapped();
  const RequestId id = call.sample.first;
  last_answer_ = now;
  if (reply.status == 400) {
    requesters_.tell(
        id,
        RequestRejected{
            id, {Rejection::Cause::kInvalid, "SGLang's " + sglang::describe_failure(reply)}},
        out);
    drop(id);
  } else {
    take_tokens(call, reply, now, out);
  }
}

void RemoteGeneration::take_tokens(const Call& call, const HttpReply& reply, Instant now,
                                   Outbox& out) {
  const auto [id, sample] = call.sample;
  Samples& group = groups_.at(id);
  const std::optional<sglang::Tokens> tokens = sglang::tokens_in(reply);
  if (!tokens) return try_again(call, sglang::describe_failure(reply), now);
  if (tokens->drawn.empty()) {
    const bool updated = !server_.is_ready() || server_.version() != call.version;
    return updated ? move_on(call.sample, out)
                   : try_again(call, "no token in " + sglang::describe_failure(reply), now);
  }
  server_.check_label(tokens->label, call.version);
  const std::int64_t sent = group.request().prompt.size() + group.length(sample);
  if (tokens->prompt_length.value_or(sent) != sent)
    server_.fail("cut a prompt short. Start it without --allow-auto-truncate");
  failing_since_.erase(call.sample);
  for (const SampledToken& drawn : tokens->drawn) {
    if (drawn.token >= limits_.vocabulary)
      server_.fail("sampled a token that model.path does not have");
    group.append(sample, drawn, call.version);
    if (group.paused(sample)) return requesters_.tell(id, TurnEnded{group.last_turn(sample)}, out);
    if (group.finished(sample)) break;
  }
  move_on(call.sample, out);
}

// A failed call does not fail its group, because the fault may lie with SGLang. A failure that
// persists counts as a crash of the server.
void RemoteGeneration::try_again(const Call& call, const std::string& trouble, Instant now) {
  const auto [since, is_first] = failing_since_.try_emplace(call.sample, now);
  if (is_first) spdlog::warn("request {} will be made again: {}", call.sample.first.group, trouble);
  if (now - since->second > deadlines_.heartbeat) {
    server_.fail(fmt::format("has failed a request for {} (deadlines.heartbeat): {}",
                             duration_text(deadlines_.heartbeat), trouble));
  }
  resting_.insert(call.sample);
}

void RemoteGeneration::move_on(SampleId sample, Outbox& out) {
  const Samples& group = groups_.at(sample.first);
  if (!group.finished(sample.second)) ready_.insert(sample);
  if (group.unfinished() > 0) return;
  requesters_.answer(sample.first, group.completions(), out);
  groups_.erase(sample.first);
}

// A call may wait a long time behind other calls, so calls count as lost only when none at all is
// answered. A dropped request goes unreported, so the manager expires its lease and hands the
// prompt out again.
void RemoteGeneration::drop_unanswered(Instant now, Outbox& out) {
  if (calls_.empty()) last_answer_ = now;
  while (!calls_.empty() && now - last_answer_ > deadlines_.computation) {
    const Request& request = groups_.at(calls_.begin()->second.sample.first).request();
    out.send(kSupervisor, Warning{fmt::format(
                              "{}: SGLang has answered no call for {} (deadlines.computation)",
                              name_of(request.prompt_id), duration_text(deadlines_.computation))});
    drop(request.id);
  }
}

// SGLang aborts a request whose caller hangs up.
void RemoteGeneration::drop(RequestId id) {
  const auto erase_from = [id](auto& samples) {
    samples.erase(samples.lower_bound({id, 0}), samples.lower_bound({id, INT32_MAX}));
  };
  erase_from(ready_);
  erase_from(resting_);
  erase_from(failing_since_);
  std::erase_if(calls_, [&](const auto& entry) {
    if (entry.second.sample.first == id) http_.hang_up(entry.first);
    return entry.second.sample.first == id;
  });
  groups_.erase(id);
  requesters_.forget(id);
}

// ---- Weights

void RemoteGeneration::on(const ActorId& /*from*/, const LoadWeights& load, Instant /*now*/,
                          Outbox& /*out*/) {
  receiver_.offered(load.weights);
}

std::optional<std::variant<FetchJob>> RemoteGeneration::next_transfer_job() {
  const std::optional<SubscriberJob> job = receiver_.next_job();
  if (!job) return std::nullopt;
  return std::get<FetchJob>(*job);
}

std::optional<std::variant<CacheOnDiskJob>> RemoteGeneration::next_job() {
  const auto weights = server_.is_ready() ? receiver_.begin_swap() : std::nullopt;
  if (!weights) return std::nullopt;
  return CacheOnDiskJob{*weights, recovery_};
}

void RemoteGeneration::finished(const CachedOnDisk& cached, Instant /*now*/, Outbox& /*out*/) {
  server_.update(cached, http_);
}

void RemoteGeneration::recover(Outbox& out) {
  while (!groups_.empty()) drop(groups_.begin()->first);
  receiver_.cancel();
  receiver_ = WeightReceiver({});
  server_.recover(recovery_ = out.recovery());
  report(out);
}

// ---- Reports

void RemoteGeneration::tick(Instant now, Outbox& out) {
  server_.tick(now, http_);
  ready_.merge(resting_);
  drop_unanswered(now, out);
  report(out);
  std::vector<RequestProgress> requests;
  std::int64_t tokens = 0;
  for (const auto& [id, group] : groups_)
    tokens +=
        requests.emplace_back(group.progress(server_.version() >= group.request().min_version))
            .tokens;
  own_peak_.tokens = std::max(own_peak_.tokens, tokens);
  requesters_.report(requests, out);
}

// The manager knows this trial's own load sooner and better than the metrics do.
void RemoteGeneration::note_load() {
  const std::optional<sglang::Load> load = server_.take_load();
  if (!load) return;
  const sglang::Load own = std::exchange(own_peak_, {});
  others_ = {std::max<std::int64_t>(0, load->requests - own.requests),
             std::max<std::int64_t>(0, load->tokens - own.tokens)};
}

void RemoteGeneration::report(Outbox& out) const {
  out.send(kManager, Serving{server_.version(), others_.requests / group_size_, others_.tokens});
}

}  // namespace sluice
