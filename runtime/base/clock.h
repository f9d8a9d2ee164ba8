#pragma once

#include <algorithm>
#include <chrono>
#include <stop_token>
#include <string>

namespace sluice {

// The time types and constants that actors use for their deadlines.

using Duration = std::chrono::steady_clock::duration;
using Instant = std::chrono::steady_clock::time_point;

// How often every actor wakes to send its heartbeat and look at its deadlines.
inline constexpr Duration kTick = std::chrono::milliseconds(250);

// A process that was heard from within this time is considered healthy.
inline constexpr Duration kMaxReportAge = 4 * kTick;

inline double in_seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

std::string rough_time(double seconds);  // Formats a time as "45s", "3m20s" or "2h05m".

// Sleeps for `time` or until a stop is requested, and returns whether a stop was requested.
bool is_requested_within(Duration time, const std::stop_token& stop);

// A clock that stands still while this process is suspended, so that a job that was paused as a
// whole does not wake to find all its deadlines passed. Read the clock at least once a tick.
class AwakeClock {
 public:
  Instant now() {
    const Instant real = std::chrono::steady_clock::now();
    awake_ += std::min(real - last_read_, kMaxGap);
    last_read_ = real;
    return awake_;
  }

 private:
  static constexpr Duration kMaxGap = 4 * kTick;
  Instant last_read_ = std::chrono::steady_clock::now();
  Instant awake_;
};

}  // namespace sluice
