#pragma once

#include <cstdint>

namespace sluice {

// What the sums of this process may depend on.
enum class Determinism : std::uint8_t {
  kFastest,
  // A computation gives the same bits each time, whatever the number of threads. This suffices for
  // a learner, whose batches are fixed.
  kRepeatable,
  // A token's results are also the same in any batch, and in prefill as in decoding.
  kBatchInvariant,
};

// Autograd's threads read this too, so change it only while nothing is being computed.
inline Determinism& determinism() {
  static Determinism level = Determinism::kFastest;
  return level;
}
inline bool is_repeatable() { return determinism() != Determinism::kFastest; }
inline bool is_batch_invariant() { return determinism() == Determinism::kBatchInvariant; }

namespace cpu {

// Returns the number of threads in the CPU kernels' parallel loops. It is what OpenMP had at the
// first call, which OMP_NUM_THREADS sets.
int thread_count();

}  // namespace cpu
}  // namespace sluice
