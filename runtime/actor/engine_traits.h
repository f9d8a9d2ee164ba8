#pragma once

namespace sluice {

// An engine runs an actor's jobs, as `Result run(const Job&)`. It declares as `kTraits` what the
// actor's thread may ask it while a job is running.
struct EngineTraits {
  bool joins_collectives = false;  // `bool waits_in_collective() const`
  // `std::int64_t compute_progress() const` and `transfer_progress()` count the parts of a long job
  // in that lane. The job's deadline starts again whenever its count changes.
  bool counts_compute = false;
  bool counts_transfer = false;
};

}  // namespace sluice
