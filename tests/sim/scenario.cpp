#include "tests/sim/scenario.h"

#include <algorithm>

namespace sluice::sim {

using namespace std::chrono_literals;

Scenario::Scenario(Dice& dice, Size extent)
    : size(extent),
      rows(size == Size::kLarge ? 3000 : dice.from(3, 20)),
      calm(dice.chance(0.15)),
      storm_length(3s + dice.up_to(25s)),
      between_faults(dice.among<Duration>({1s, 3s, 8s})),
      longest_write(dice.among<Duration>({20ms, 500ms, 3s})),
      through_the_codec(dice.chance(0.1)) {
  config.seed = dice.below(1000);
  config.task.shuffle = dice.chance(0.7);
  config.sampling.group_size = 2;
  config.sampling.max_new_tokens = dice.from(1, 4);
  config.gate.steps = dice.from(3, 10);
  config.gate.groups_per_step = dice.from(1, 4);
  config.scheduler.block_size = 2;
  config.deadlines = {
      .startup = 5s, .heartbeat = 2s + dice.up_to(2s), .computation = 5s, .broadcast = 3s};
  change_what_is_free(dice);

  const auto with_cpus = [](double count) { return Capacity{Resources({{kCpus, count}})}; };
  if (size == Size::kLarge) {
    config.gate.groups_per_step = 1024;
    config.gate.steps = 3;
    hosts.assign(32, with_cpus(42));
  } else if (dice.chance(0.5)) {
    inputs.host.capacity = with_cpus(dice.from(0, 2));
    hosts.assign(dice.from(1, 3),
                 with_cpus(inputs.host.capacity.amounts[kCpus] > 0 ? dice.among({1, 3}) : 9));
  }
  if (!hosts.empty()) config.cluster.listen = "auto";

  using enum Row;
  const bool poison = size == Size::kSmall && dice.chance(0.15);
  for (std::size_t row = 1; row < rows.size(); ++row) {
    if (dice.chance(0.2)) rows[row] = dice.among({kSlow, kFiltered, kUnscorable, kTooLong});
  }
  if (poison) rows.back() = dice.among({kKillsServer, kHangsServer, kKillsWorker});
  inputs.max_prompt_tokens = 10;
  for (const Row row : rows) inputs.prompt_tokens.push_back(row == kTooLong ? 11 : 1);
  config.gate.max_failed_in_a_row = 1000;
  if (size == Size::kSmall && dice.chance(0.3)) {  // On the first rows, as if they were held out.
    config.eval = {.every = dice.from(2, 4), .samples = config.sampling.group_size};
    inputs.eval_prompt_tokens.assign(inputs.prompt_tokens.begin(),
                                     inputs.prompt_tokens.begin() + 3);
  }

  if (calm) return;
  weather = {.loss = dice.among({0.0, 0.02, 0.2}),
             .duplication = dice.among({0.0, 0.1}),
             .delay = dice.among({0.0, 0.02, 0.2}),
             .not_finite = dice.among({0.0, 0.1}),
             .broken_teams = dice.among({0.0, 0.0, 0.02})};
}

void Scenario::change_what_is_free(Dice& dice) {
  config.gate.max_staleness = dice.from(0, 3);
  change_live(dice);
  config.learner.count = dice.among({1, 1, 2, 3});
  config.transport = dice.among({Transport::kSharedMemory, Transport::kNccl});
  config.scheduler.cache_tokens = dice.among({8, 256});
  config.learner.micro_batch_tokens = dice.among({1, 100});
  config.checkpoint = {dice.from(1, 4), dice.from(1, 3)};
  if (dice.chance(0.3)) config.checkpoint.every = 10ms + dice.up_to(5s);
  config.max_restarts = !calm && dice.chance(0.2) ? dice.from(0, 3) : 1000;
}

void Scenario::change_live(Dice& dice) {
  const bool large = size == Size::kLarge;
  config.gate.max_concurrent =
      !large && dice.chance(0.5) ? std::optional(dice.from(1, 12)) : std::nullopt;
  config.rollout_count = large ? 1000 + dice.below(20) : dice.from(1, 3);
  config.generation_count = large ? 256 + dice.below(8) : dice.from(1, 3);
  config.routing = static_cast<Routing>(dice.below(3));
  most_in_flight = std::max(most_in_flight, config.gate.most_in_flight());
}

bool Scenario::has_poison() const { return rows.back() >= Row::kKillsServer; }

}  // namespace sluice::sim
