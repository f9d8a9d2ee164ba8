#pragma once

namespace sluice {

// An engine runs an actor's slow jobs on other threads, as `Result run(const Job&)`. Its `kTraits`
// declares what the actor's thread may ask the engine while a job is running.
struct EngineTraits {
  bool joins_collectives = false;  // Whether the engine has `bool waits_in_collective() const`.
  // These flags declare `std::int64_t compute_progress() const` and `transfer_progress()`, which
  // count the finished parts of a long job. A job's deadline restarts whenever its count changes.
  bool counts_compute = false;
  bool counts_transfer = false;
};

}  // namespace sluice
