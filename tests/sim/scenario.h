#pragma once

#include <cstdint>
#include <vector>

#include "actors/config/config.h"
#include "actors/config/inputs.h"
#include "tests/sim/rng.h"

namespace sluice::sim {

// What a row of the data does to those who handle it.
enum class Row : std::uint8_t {
  kPlain,
  kSlow,  // Its reward takes longer than any deadline.
  kFiltered,
  kUnscorable,
  kTooLong,
  kKillsServer,
  kHangsServer,
  kKillsWorker,
};

struct FaultRates {
  double loss = 0;
  double duplication = 0;
  double delay = 0;
  double not_finite = 0;
  double failed_collectives = 0;
};

enum class Size : std::uint8_t { kSmall, kLarge };  // Large: 1,000 rollout actors and 256 servers.

// The trial and the trouble that a seed stands for.
struct Scenario {
  Scenario(Rng& rng, Size extent);
  void change_what_is_free(Rng& rng);  // As a user may on a resume.
  void change_live(Rng& rng);          // As `scale` and `set` do.
  [[nodiscard]] bool has_poison() const;

  Size size;
  Config config;
  Inputs inputs;
  std::vector<Row> rows;
  std::vector<Capacity> hosts;  // Besides the launcher's.
  int most_in_flight = 0;       // At any time in this launch.
  bool
      calm;  // Nothing goes wrong but what the rows do. Counts change and hosts leave all the same.
  FaultRates fault_rates;
  Duration storm_length;
  Duration between_faults;
  Duration longest_write;
  bool through_the_codec;  // For some seeds only, since it is slow.
};

}  // namespace sluice::sim
