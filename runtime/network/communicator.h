#pragma once

#include <algorithm>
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

// Returns one rank's part of `whole`, which is cut into parts of `part_size`. The last parts may be
// shorter, or empty.
template <class T>
std::span<T> part_of_rank(int rank, std::span<T> whole, std::size_t part_size) {
  const std::span<T> rest = whole.subspan(std::min(whole.size(), rank * part_size));
  return rest.first(std::min(rest.size(), part_size));
}

// Calling this waits for one collective and for all before it, but not for later ones. It must not
// be called once its communicator is gone.
using Work = std::function<void()>;

// The collectives that every rank of a process group must call in the same order. They run
// asynchronously, so their buffers must stay valid until `wait` has returned or this object is
// destroyed. On a GPU, each collective starts after the work that was queued there before it. Every
// call may throw CollectiveFailed.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual void broadcast(std::span<char> bytes, int root) = 0;
  // Fills `whole` with each rank's `own`, which may be that rank's part of `whole` itself.
  virtual Work all_gather(std::span<const char> own, std::span<char> whole,
                          std::size_t part_size) = 0;
  // This rank's part of `whole` becomes the sums. The other parts are left undefined.
  virtual Work reduce_scatter(std::span<float> whole, std::size_t part_size) = 0;
  // Every rank's values become the sums, bit for bit alike.
  virtual void all_reduce(std::span<double> values) = 0;
  // This sum needs no `wait`. On a GPU it is work that is queued later which waits for the result,
  // and not the caller.
  virtual void all_reduce_in_order(std::span<float> values) = 0;
  virtual void wait() = 0;
};

}  // namespace sluice
