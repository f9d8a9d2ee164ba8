#pragma once

#include <optional>
#include <string>

#include "actors/protocol/protocol.h"
#include "generation/jobs.h"
#include "generation/remote/sglang_api.h"
#include "runtime/actor/deadlines.h"

namespace sluice {

// Tracks an SGLang server for the remote generation actor: whether the server is alive, how busy it
// is, and which weights it has. If the server dies or fails a weight update, this class throws, and
// the supervisor replaces the actor like any other generation server.
//
// Each set of weights is loaded under a label, which SGLang returns with the tokens that it
// samples.
class SglangServer {
 public:
  struct Settings {
    std::string url;
    // The launch's id goes into each label, so that no other launch's weights pass for this
    // launch's.
    std::string launch;
    Deadlines deadlines{};
  };

  explicit SglangServer(Settings settings) : settings_(std::move(settings)) {}

  void tick(Instant now, HttpOutbox& http);
  // Call this with every HTTP reply, including the replies to other callers' requests.
  void on(const HttpReply& reply, Instant now, HttpOutbox& http, Outbox& out);
  // Call this when the trial returns to a checkpoint. An update in progress runs to its end, but
  // its weights do not count as loaded.
  void recover(Recovery recovery);

  [[nodiscard]] bool is_ready() const {
    return handshake_ == Handshake::kMeasured && stage_ == Stage::kServing;
  }
  void update(const CachedOnDisk& weights, HttpOutbox& http);

  [[nodiscard]] std::optional<PolicyVersion> version() const { return version_; }
  // Throws unless `label` names weights that this actor loaded, of version `since` or later.
  void check_label(const std::string& label, PolicyVersion since) const;
  [[nodiscard]] std::optional<sglang::Load> take_load() {
    return std::exchange(load_, std::nullopt);
  }

  [[noreturn]] void fail(const std::string& what) const;

 private:
  // The handshake first waits for any weight load that the previous actor began, and then reads the
  // server's metrics.
  enum class Handshake : std::uint8_t { kNone, kSettled, kMeasured };
  enum class Stage : std::uint8_t { kServing, kAsking, kPausing, kLoading, kGoingOn };

  [[nodiscard]] std::string label_of(PolicyVersion version) const;
  void probed(const HttpReply& reply, Instant now, HttpOutbox& http, Outbox& out);
  void probe_failed(const HttpReply& reply, Instant now, Outbox& out);
  void fail_if_gone(const HttpReply& reply) const;
  void advance(const HttpReply& reply, HttpOutbox& http);
  void enter(Stage stage, HttpCall call, HttpOutbox& http);

  Settings settings_;
  Recovery recovery_;

  std::optional<CallId> probe_;
  // The time of the last successful probe, or else of the first probe.
  std::optional<Instant> well_at_;
  Instant next_probe_;
  Handshake handshake_ = Handshake::kNone;
  bool warned_ = false;  // Whether the user has been warned that the server does not answer.
  std::optional<sglang::Load> load_;

  Stage stage_ = Stage::kServing;
  CallId stage_call_;
  // The weights of the update in progress.
  std::optional<CachedOnDisk> next_;
  std::optional<PolicyVersion> version_;
};

}  // namespace sluice
