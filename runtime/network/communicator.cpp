// Implements the wait for a collective operation, which ends at a deadline or on a stop request.

#include "runtime/network/communicator.h"

#include "runtime/config/options.h"

namespace sluice {

void CollectiveTimeout::wait(const std::function<bool()>& done) const {
  AwakeClock clock;
  const Instant start = clock.now();
  if (waiting != nullptr) *waiting = true;
  while (!done()) {
    if (stop.stop_requested()) throw CollectiveFailed("it was called off");
    if (clock.now() - start > deadline) {
      throw CollectiveFailed("the others did not take part within " + duration_text(deadline));
    }
  }
  if (waiting != nullptr) *waiting = false;
}

}  // namespace sluice
