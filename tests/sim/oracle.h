#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "tests/sim/world.h"
#include "trial/checkpoint_store.h"
#include "trial/folder.h"

namespace sluice::sim {

// The exception for a broken guarantee. Its message states the guarantee.
class Violation : public std::logic_error {
  using std::logic_error::logic_error;
};

inline void require(bool condition, const char* guarantee) {
  if (!condition) throw Violation(guarantee);
}

// Simulated weights are an index into the oracle's tree of all the weights that were ever trained.
// A sampled token is the id of the weights that sampled it, and a prompt's only token is its row.
using WeightsId = int;
inline constexpr WeightsId kMixedWeights = 1 << 19;  // These are partly overwritten.
inline Frame bytes_of(WeightsId weights) {
  const std::string text = std::to_string(weights);
  return Frame(std::vector(text.begin(), text.end()));
}
inline WeightsId id_in(const Frame& bytes) {
  return std::stoi(std::string(bytes.begin(), bytes.end()));
}

// Each rank writes this many parts of each checkpoint file, of this size.
inline constexpr int kShardParts = 2;
inline constexpr int kShardBytes = 10;
std::string shard_text(WeightsId weights, int rank, int ranks);

// Records what really happened in a simulation, and throws Violation when Sluice's actions or
// stored files disagree with that record. A recovery is a numbered start from a checkpoint.
class Oracle {
 public:
  Oracle(const Scenario& scenario, SimDisk& disk, const TrialFolder& folder);

  // Checks that `parent` may be trained on `batch`, and returns the resulting weights.
  WeightsId train(WeightsId parent, const std::vector<Group>& batch, Step step);
  void check_loaded(WeightsId weights, Step step) const;

  void sent(const Process& sender, const Delivery& delivery);
  void committed(Step step) { promised_ = std::max(promised_, step); }
  void check_going_on_from(Step step) const;
  void check_disk();  // This is cheap unless a checkpoint has appeared or disappeared.
  void check_finished();

  void fault_injected() { ++faults_; }
  void spoil_newest_checkpoint(Rng& rng);

 private:
  struct Weights {
    PolicyVersion version;
    WeightsId parent = 0;
    std::multiset<std::int64_t> rows{};
  };

  [[nodiscard]] bool descends(WeightsId weights, WeightsId ancestor) const;
  [[nodiscard]] std::vector<LedgerRow> read_ledger() const;
  void check_checkpoint(Step step, const std::vector<LedgerRow>& ledger) const;
  void check_schedule(std::span<const LedgerRow> ledger) const;
  void check_excuse(const LedgerRow& row) const;

  const Scenario& scenario_;
  SimDisk& disk_;
  TrialFolder folder_;
  CheckpointStore store_;
  std::vector<Weights> family_{Weights()};
  std::map<Recovery, int> launchers_;  // The pid of the launcher that used each recovery number.
  Step promised_;                      // No recovery may go back further than this step.
  Step furthest_saved_;
  int faults_ = 0;
};

}  // namespace sluice::sim
