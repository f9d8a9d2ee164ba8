#pragma once

#include <atomic>
#include <functional>
#include <span>
#include <stdexcept>
#include <stop_token>
#include <string>

#include "runtime/base/clock.h"
#include "runtime/wire/fields.h"

namespace sluice {

// A process's rank in a process group, which is a set of processes that run collectives together. A
// group's members never change: a different set of members is a new group.
struct GroupRank {
  std::string process_group;  // An id made by rank 0, through which the members find each other.
  int rank = 0;
  int size = 1;
  WIRE_FIELDS(process_group, rank, size);
  [[nodiscard]] bool well_formed() const { return 0 <= rank && rank < size; }
};

// After a failed collective, the process group is unusable and the output buffers are undefined.
class CollectiveFailed : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Bounds the wait for a collective. A dead rank causes silence and no error, so every wait has a
// deadline, and whoever learns of the death cancels the wait through `stop`.
struct CollectiveTimeout {
  std::stop_token stop;
  Duration deadline;
  // An optional flag that is set during a wait, and stays set after a wait that threw.
  std::atomic<bool>* waiting = nullptr;

  // Calls `done` until it returns true. `done` may block only briefly. Throws CollectiveFailed.
  void wait(const std::function<bool()>& done) const;
};

// The collectives that every rank of a process group must call in the same order. They run
// asynchronously, so their buffers must stay valid until `wait` has returned or this object is
// destroyed. On a GPU, each collective starts after the work that was queued there before it. Every
// call may throw CollectiveFailed.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual void broadcast(std::span<char> bytes, int root) = 0;
  virtual void reduce(std::span<float> values, int root) = 0;  // The root's values become the sums.
  // Every rank's values become the sums, bit for bit alike.
  virtual void all_reduce(std::span<double> values) = 0;
  virtual void wait() = 0;
};

}  // namespace sluice
