#pragma once

#include <optional>
#include <string>

#include "actors/protocol/protocol.h"
#include "generation/jobs.h"
#include "generation/remote/sglang_api.h"
#include "runtime/actor/deadlines.h"

namespace sluice {

// An SGLang server as its front knows it: whether it lives, how busy it is, and which weights it
// has. If it is dead or fails an update this throws, and the front is replaced as any server is.
class SglangServer {
 public:
  struct Settings {
    std::string url;
    std::string launch;  // In each label, so that no other launch's weights pass for ours.
    Deadlines deadlines{};
  };

  explicit SglangServer(Settings settings) : settings_(std::move(settings)) {}

  void tick(Instant now, HttpOutbox& http);
  void on(const HttpReply& reply, Instant now, HttpOutbox& http, Outbox& out);  // Of any call.
  void recover(Recovery recovery);  // An update that is under way runs out, and does not count.

  [[nodiscard]] bool is_ready() const {
    return handshake_ == Handshake::kMeasured && stage_ == Stage::kServing;
  }
  void update(const CachedOnDisk& weights, HttpOutbox& http);

  [[nodiscard]] std::optional<PolicyVersion> version() const { return version_; }
  // Throws unless `label` is of weights that this front gave it: version `since`, or a later one.
  void check_label(const std::string& label, PolicyVersion since) const;
  [[nodiscard]] std::optional<sglang::Load> take_load() {
    return std::exchange(load_, std::nullopt);
  }

  [[noreturn]] void fail(const std::string& what) const;

 private:
  // First any load that a predecessor began must end, and then the metrics are read.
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
  std::optional<Instant> well_at_;  // Or the time of the first probe.
  Instant next_probe_;
  Handshake handshake_ = Handshake::kNone;
  bool warned_ = false;  // That it does not answer.
  std::optional<sglang::Load> load_;

  Stage stage_ = Stage::kServing;
  CallId stage_call_;
  std::optional<CachedOnDisk> next_;
  std::optional<PolicyVersion> version_;
};

}  // namespace sluice
