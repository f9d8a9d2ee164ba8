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

// A process's place in a team. A team's members never change: another set of them is another team.
struct GroupRank {
  std::string process_group;  // An id that rank 0 made, from which the members find each other.
  int rank = 0;
  int size = 1;
  WIRE_FIELDS(process_group, rank, size);
  [[nodiscard]] bool well_formed() const { return 0 <= rank && rank < size; }
};

// The team is of no more use, and what it was writing to holds anything.
class CollectiveFailed : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A dead member causes no error, only silence. So every wait has a deadline, and whoever hears of
// the death calls it off.
struct CollectiveTimeout {
  std::stop_token stop;
  Duration deadline;
  std::atomic<bool>* waiting = nullptr;  // If given, is set during a wait and after one that threw.

  // Calls `done`, which blocks for a moment at most, until it holds. Throws CollectiveFailed.
  void wait(const std::function<bool()>& done) const;
};

// Operations that every member of a team calls, in the same order. They run behind the caller, so
// their memory must stay until `wait` has returned or this object is gone. On a GPU, each starts
// after the work that was queued there before it. All may throw CollectiveFailed.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual void broadcast(std::span<char> bytes, int root) = 0;
  virtual void reduce(std::span<float> values, int root) = 0;  // The root's become the sums.
  virtual void all_reduce(std::span<double> values) = 0;       // Everyone's do, bit for bit alike.
  virtual void wait() = 0;
};

}  // namespace sluice
