#pragma once

#include <algorithm>
#include <chrono>
#include <stop_token>
#include <string>

namespace sluice {

using Duration = std::chrono::steady_clock::duration;
using Instant = std::chrono::steady_clock::time_point;

// How often every actor wakes to send its heartbeat and look at its deadlines.
inline constexpr Duration kTick = std::chrono::milliseconds(250);

// A process that was heard within this long is taken to be well.
inline constexpr Duration kFresh = 4 * kTick;

inline double in_seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

std::string rough_time(double seconds);  // "45s", "3m20s", "2h05m".

bool is_requested_within(Duration time, const std::stop_token& stop);  // It sleeps meanwhile.

// Time that stands still while this process is suspended, so that a job that was paused as a whole
// does not wake to find all its deadlines passed. Read it at least once a tick.
class AwakeClock {
 public:
  Instant now() {
    const Instant real = std::chrono::steady_clock::now();
    awake_ += std::min(real - last_read_, kLongestGap);
    last_read_ = real;
    return awake_;
  }

 private:
  static constexpr Duration kLongestGap = 4 * kTick;
  Instant last_read_ = std::chrono::steady_clock::now();
  Instant awake_;
};

}  // namespace sluice
