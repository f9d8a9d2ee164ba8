#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "generation/jobs.h"
#include "model/control/control_network.h"
#include "rollout/control/control_options.h"
#include "rollout/control/environments.h"
#include "runtime/actor/engine_traits.h"
#include "runtime/wire/packet.h"
#include "transfer/fetcher.h"

namespace sluice {

// Runs the policy of a control task (a task without a language model, such as CartPole) in a set of
// environments. Episodes continue from one transition batch to the next.
class EnvRunner {
 public:
  static constexpr EngineTraits kTraits{.counts_compute = true, .counts_transfer = true};

  struct Settings {
    ControlNetwork network;
    ControlOptions options;
    std::function<std::unique_ptr<Environments>(int count)> make;
    int longest_held_out = 0;  // The step limit of an evaluation episode.
    int seed = 0;
    int index = 0;  // This actor's index, which with `seed` and `recovery` seeds the episodes.
    Recovery recovery{};
    Route route{};
  };

  explicit EnvRunner(Settings settings);

  Collected run(const PlayJob& job);
  Staged run(const FetchJob& job) { return fetcher_.run(job); }
  [[nodiscard]] std::int64_t compute_progress() const { return steps_; }
  [[nodiscard]] std::int64_t transfer_progress() const { return fetcher_.progress(); }

 private:
  TransitionBatch collect_transitions(std::int64_t number, std::span<const float> weights);
  Episode play_held_out(std::int64_t number, std::span<const float> weights);

  Settings settings_;
  Fetcher fetcher_;
  std::unique_ptr<Environments> environments_;
  std::span<const float> rows_;    // The latest step result of each environment.
  std::vector<Episode> episodes_;  // The unfinished episode of each environment.
  std::unique_ptr<Environments> held_out_;
  std::atomic<std::int64_t> steps_ = 0;
};

}  // namespace sluice
