#pragma once

#include <cstdint>
#include <vector>

#include "actors/config/config.h"
#include "actors/config/inputs.h"
#include "tests/sim/rng.h"

namespace sluice::sim {

// The effect that a row of the data set has on the processes that handle it.
enum class Row : std::uint8_t {
  kPlain,
  kSlow,  // The row's reward takes longer than any deadline.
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

// A large simulation has about 1,000 rollout actors and 256 servers.
enum class Size : std::uint8_t { kSmall, kLarge };

// If the task has an agent, each of its episodes makes this many calls, one after another.
inline constexpr std::int64_t kCallsOfAnEpisode = 2;

// The trial's settings and the faults that a seed selects for one simulation.
struct Scenario {
  Scenario(Rng& rng, Size extent, bool only_reproducible);
  void change_what_is_free(Rng& rng);  // Changes the settings that a user may change on a resume.
  void change_live(Rng& rng);          // Changes settings as `sluice scale` and `sluice set` do.
  // Returns whether a row kills or hangs a process.
  [[nodiscard]] bool has_poison() const;

  Size size;
  Config config;
  Inputs inputs;
  std::vector<Row> rows;
  std::vector<Capacity> hosts;  // The hosts besides the launcher's host.
  int most_in_flight = 0;       // The highest limit on groups in flight that has applied so far.
  // Whether no faults are injected. Bad rows still have their effects, counts still change, and
  // hosts still leave.
  bool calm;
  FaultRates fault_rates;
  // The time until faults stop.
  Duration storm_length;
  Duration between_faults;
  Duration longest_write;
  // Whether messages are encoded and decoded. Only some seeds do so, because it is slow.
  bool through_the_codec;
  bool waits_for_checkpoint = false;
  std::optional<int> max_concurrent_calls;  // The limit on the reward's calls.
};

}  // namespace sluice::sim
