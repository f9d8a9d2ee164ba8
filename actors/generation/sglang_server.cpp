#include "actors/generation/sglang_server.h"

#include <spdlog/spdlog.h>

#include "actors/protocol/names.h"
#include "runtime/config/options.h"

namespace sluice {

void SglangServer::tick(Instant now, HttpOutbox& http) {
  if (probe_ || now < next_probe_) return;
  well_at_ = well_at_.value_or(now);
  const auto probe = handshake_ == Handshake::kNone ? sglang::settle : sglang::read_metrics;
  probe_ = http.send(probe(settings_.deadlines.heartbeat));
}

void SglangServer::on(const HttpReply& reply, Instant now, HttpOutbox& http, Outbox& out) {
  sglang::check_key_was_taken(reply, settings_.url);
  if (reply.id == probe_) return probed(reply, now, http, out);
  if (reply.id == stage_call_) advance(reply, http);
}

void SglangServer::probed(const HttpReply& reply, Instant now, HttpOutbox& http, Outbox& out) {
  probe_.reset();
  if (reply.status == 0 || reply.status >= 500) {
    next_probe_ = now + kMaxReportAge;
    return probe_failed(reply, now, out);
  }
  well_at_ = now;
  if (handshake_ == Handshake::kNone) {
    handshake_ = Handshake::kSettled;
    return tick(now, http);
  }
  next_probe_ = now + kMaxReportAge;
  load_ = sglang::load_in(reply);
  if (std::exchange(handshake_, Handshake::kMeasured) == Handshake::kMeasured || load_) return;
  out.send(kSupervisor, Warning{settings_.url + " has no /metrics, so only this trial's requests "
                                                "count in routing. SGLang needs --enable-metrics"});
}

// A server that has never answered this actor may be starting or restarting, so it gets the startup
// deadline.
void SglangServer::probe_failed(const HttpReply& reply, Instant now, Outbox& out) {
  const bool known = handshake_ != Handshake::kNone;
  const Duration deadline = known ? settings_.deadlines.heartbeat : settings_.deadlines.startup;
  const std::string trouble = sglang::describe_failure(reply);
  if (known) fail_if_gone(reply);
  if (now - well_at_.value_or(now) >= deadline) {
    fail(fmt::format("has not answered for {} (deadlines.{}): {}", duration_text(deadline),
                     known ? "heartbeat" : "startup", trouble));
  }
  if (!known && !std::exchange(warned_, true))
    out.send(kSupervisor,
             Warning{fmt::format("waiting for {} to answer: {}", settings_.url, trouble)});
}

void SglangServer::fail_if_gone(const HttpReply& reply) const {
  if (reply.status == 0 && !reply.timed_out) fail("is gone: " + reply.body);
}

void SglangServer::recover(Recovery recovery) {
  recovery_ = recovery;
  next_.reset();
  version_.reset();
}

void SglangServer::update(const CachedOnDisk& weights, HttpOutbox& http) {
  next_ = weights;
  enter(Stage::kAsking, sglang::describe_model(settings_.deadlines.heartbeat), http);
}

// The previous actor may have loaded these very weights, and may have left the server paused.
void SglangServer::advance(const HttpReply& reply, HttpOutbox& http) {
  const Deadlines& deadlines = settings_.deadlines;
  fail_if_gone(reply);
  if (stage_ == Stage::kLoading && next_ && !sglang::has_loaded(reply)) {
    fail(
        fmt::format("did not load {}: {}. Check that it sees that folder, and serves the same "
                    "model as model.path",
                    next_->folder, sglang::describe_failure(reply)));
  }
  if (stage_ != Stage::kLoading && !reply.ok())
    fail("failed during an update: " + sglang::describe_failure(reply));
  if (stage_ == Stage::kGoingOn) {
    stage_ = Stage::kServing;
    if (const auto loaded = std::exchange(next_, std::nullopt)) version_ = loaded->version;
  } else if (!next_ || stage_ == Stage::kLoading ||
             sglang::label_in(reply) == label_of(next_->version)) {
    enter(Stage::kGoingOn, sglang::continue_generation(deadlines.broadcast), http);
  } else if (stage_ == Stage::kAsking) {
    enter(Stage::kPausing, sglang::pause(deadlines.broadcast), http);
  } else {
    enter(Stage::kLoading,
          sglang::load(next_->folder, label_of(next_->version), deadlines.computation), http);
  }
}

void SglangServer::enter(Stage stage, HttpCall call, HttpOutbox& http) {
  stage_ = stage;
  stage_call_ = http.send(std::move(call));
}

void SglangServer::check_label(const std::string& label, PolicyVersion since) const {
  for (PolicyVersion each = since; each <= (next_ ? next_->version : version_); each = each + 1) {
    if (label == label_of(each)) return;
  }
  fail(
      fmt::format("answered from the weights '{:.80}', not from '{}'. Was it started again, or "
                  "does another trial use it?",
                  label, label_of(since)));
}

std::string SglangServer::label_of(PolicyVersion version) const {
  return fmt::format("sluice-{}-{}-{}", settings_.launch, recovery_.value, version.value);
}

void SglangServer::fail(const std::string& what) const {
  throw std::runtime_error(fmt::format("SGLang at {} {}", settings_.url, what));
}

}  // namespace sluice
