#include "tests/sim/scenario.h"

#include <algorithm>

namespace sluice::sim {

using namespace std::chrono_literals;

Scenario::Scenario(Rng& rng, Size extent, bool only_reproducible)
    : size(extent),
      rows(size == Size::kLarge ? 3000 : rng.from(3, 20)),
      calm(rng.chance(0.15)),
      storm_length(3s + rng.up_to(25s)),
      between_faults(rng.among<Duration>({1s, 3s, 8s})),
      longest_write(rng.among<Duration>({20ms, 500ms, 3s})),
      through_the_codec(rng.chance(0.1)) {
  config.seed = rng.below(1000);
  config.task.shuffle = rng.chance(0.7);
  config.sampling.group_size = 2;
  config.sampling.max_new_tokens = rng.from(1, 6);
  config.gate.steps = rng.from(3, 10);
  config.gate.groups_per_step = rng.from(1, 4);
  config.scheduler.block_size = 2;
  config.deadlines = {
      .startup = 5s, .heartbeat = 2s + rng.up_to(2s), .computation = 5s, .broadcast = 3s};

  const auto with_cpus = [](double count) { return Capacity{Resources({{kCpus, count}})}; };
  if (size == Size::kLarge) {
    config.gate.groups_per_step = 1024;
    config.gate.steps = 3;
    hosts.assign(32, with_cpus(42));
  } else if (rng.chance(0.5)) {
    inputs.host.capacity = with_cpus(rng.from(0, 2));
    hosts.assign(rng.from(1, 3),
                 with_cpus(inputs.host.capacity.amounts[kCpus] > 0 ? rng.among({1, 3}) : 9));
  }
  if (!hosts.empty()) config.cluster.listen = "auto";
  change_what_is_free(rng);

  using enum Row;
  const bool reproducible = only_reproducible || (size == Size::kSmall && rng.chance(0.2));
  config.gate.reproducible = reproducible;
  // A reproducible trial never gives a prompt up for its crashes.
  const bool poison = size == Size::kSmall && rng.chance(0.15) && !reproducible;
  for (std::size_t row = 1; row < rows.size(); ++row) {
    if (rng.chance(0.2)) rows[row] = rng.among({kSlow, kFiltered, kUnscorable, kTooLong});
  }
  if (poison) rows.back() = rng.among({kKillsServer, kHangsServer, kKillsWorker});
  inputs.max_prompt_tokens = 10;
  for (const Row row : rows) inputs.prompt_tokens.push_back(row == kTooLong ? 11 : 1);
  config.gate.max_failed_in_a_row = 1000;
  if (size == Size::kSmall && rng.chance(0.3)) {  // The first rows double as the held-out prompts.
    config.eval = {.every = rng.from(2, 4), .samples = config.sampling.group_size};
    inputs.eval_prompt_tokens.assign(inputs.prompt_tokens.begin(),
                                     inputs.prompt_tokens.begin() + 3);
  }

  if (size == Size::kSmall && rng.chance(0.3)) config.task.agent_function = "simulated";
  if (size == Size::kSmall && !config.task.has_agent() && !poison && !only_reproducible &&
      rng.chance(0.15)) {
    config.objective.algorithm = Algorithm::kSft;
    if (!config.has_servers()) change_what_is_free(rng);
  }
  if (const auto count = std::ssize(rows); size == Size::kSmall && rng.chance(0.3))
    inputs.mix = {{"a", 0, 2, 1}, {"b", 2, count - 2, rng.among({0.5, 3.0})}};

  if (size == Size::kSmall && config.seed % 5 == 0) max_concurrent_calls = 3;

  if (calm) return;
  fault_rates = {.loss = rng.among({0.0, 0.02, 0.2}),
                 .duplication = rng.among({0.0, 0.1}),
                 .delay = rng.among({0.0, 0.02, 0.2}),
                 .not_finite = rng.among({0.0, 0.1}),
                 .failed_collectives = rng.among({0.0, 0.0, 0.02})};
}

void Scenario::change_what_is_free(Rng& rng) {
  if (!config.has_fixed_versions()) config.gate.max_staleness = rng.from(0, 3);
  config.learner.count = rng.among({1, 1, 2, 3});
  config.learner.shard = rng.chance(0.5);
  config.transport = rng.among({Transport::kSharedMemory, Transport::kNccl});
  const bool shares_a_gpu =
      hosts.empty() && config.learner.count == 1 && rng.chance(0.6) && config.has_servers();
  if (!config.has_servers()) config.transport = Transport::kSharedMemory;
  if (shares_a_gpu) config.transport = Transport::kCudaIpc;
  config.serving.take_turns = shares_a_gpu && rng.chance(0.6);
  config.serving.update_in_place = !config.serving.takes_turns() && rng.chance(0.5);
  config.serving.interrupt = rng.among<std::optional<bool>>({std::nullopt, true, false});
  if (config.serving.takes_turns() || config.serving.updates_in_place())
    config.serving.interrupt.reset();
  waits_for_checkpoint = rng.chance(0.3);
  change_live(rng);
  config.scheduler.cache_tokens = rng.among({8, 256});
  // The model may have a sliding window, recurrent states and experts.
  if (rng.chance(0.3))
    config.scheduler.model = {.window = 2, .window_blocks = config.scheduler.block_count()};
  config.scheduler.model.states = rng.among({0, 0, 3, 64});
  config.scheduler.model.routing_width = rng.among({0, 2});
  config.learner.micro_batch_tokens = rng.among({1, 100});
  config.checkpoint = {rng.from(1, 4), rng.from(1, 3)};
  if (rng.chance(0.3)) config.checkpoint.every = 10ms + rng.up_to(5s);
  config.max_restarts = !calm && rng.chance(0.2) ? rng.from(0, 3) : 1000;
}

void Scenario::change_live(Rng& rng) {
  const bool large = size == Size::kLarge;
  config.gate.max_concurrent =
      !large && rng.chance(0.5) ? std::optional(rng.from(1, 12)) : std::nullopt;
  config.rollout_count = large ? 1000 + rng.below(20) : rng.from(1, 3);
  config.generation_count = large ? 256 + rng.below(8) : rng.from(1, 3);
  if (config.serving.takes_turns()) config.generation_count = 1;
  config.routing = static_cast<Routing>(rng.below(3));
  most_in_flight = std::max(most_in_flight, config.gate.most_in_flight());
}

bool Scenario::has_poison() const { return rows.back() >= Row::kKillsServer; }

}  // namespace sluice::sim
