#pragma once

#include <optional>
#include <set>
#include <span>
#include <utility>

#include "generation/scheduler/step_plan.h"
#include "runtime/base/clock.h"

namespace sluice {

// Measures how long a weight update stalls decoding. An update drops the KV cache, so the pause
// ends only when every sample that was decoding has been prefilled again and has a new token.
class UpdatePause {
 public:
  // Call `drew` after each step, `swapped` after a weight swap, and `cancelled` when a request is
  // cancelled. `drew` returns the pause's length when the pause ends. A swap during a pause extends
  // that pause.
  [[nodiscard]] std::optional<Duration> drew(std::span<const SampleId> drawn, Instant now) {
    if (!drawn.empty()) last_draw_ = now;
    if (waiting_.empty()) return std::nullopt;
    for (const SampleId& sample : drawn) waiting_.erase(sample);
    return waiting_.empty() ? std::optional(now - start_) : std::nullopt;
  }

  void swapped(std::span<const SampleId> decoding) {
    if (waiting_.empty()) start_ = last_draw_;
    waiting_.insert(decoding.begin(), decoding.end());
  }

  void cancelled(RequestId request) {
    std::erase_if(waiting_, [&](const SampleId& sample) { return sample.request == request; });
  }

 private:
  std::set<SampleId> waiting_;
  Instant last_draw_;
  Instant start_;
};

}  // namespace sluice
