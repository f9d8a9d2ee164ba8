#include "generation/control/env_runner.h"

#include <algorithm>
#include <utility>

#include "runtime/base/random.h"

namespace sluice {
namespace {

std::int64_t seed_of(std::initializer_list<std::int64_t> keys) {
  return static_cast<std::int64_t>(random_bits(keys) >> 2U);
}

}  // namespace

EnvRunner::EnvRunner(Settings settings)
    : settings_(std::move(settings)),
      fetcher_(settings_.route, settings_.network.layout.size * sizeof(float)),
      environments_(settings_.make(settings_.options.environments)),
      rows_(environments_->reset(
          seed_of({settings_.seed, settings_.index, settings_.recovery.value}))),
      episodes_(settings_.options.environments) {}

Collected EnvRunner::run(const PlayJob& job) {
  const std::span<const char> bytes = job.weights.bytes.span();
  const std::span weights(reinterpret_cast<const float*>(bytes.data()),
                          bytes.size() / sizeof(float));
  TransitionBatch transition_batch =
      job.prompt.held_out ? TransitionBatch{.episodes = {play_held_out(job.prompt.row, weights)}}
                          : collect_transitions(job.prompt.row, weights);
  transition_batch.version = job.weights.version;
  return {transition_batch};
}

TransitionBatch EnvRunner::collect_transitions(std::int64_t number,
                                               std::span<const float> weights) {
  const ControlNetwork& network = settings_.network;
  const int seen = network.spaces.observation_size;
  const int acted = network.spaces.action_width();
  const std::int64_t width = TransitionBatch::width_for(seen, acted);
  TransitionBatch transition_batch{number, settings_.options.steps, settings_.options.environments};
  const auto row_of = [&](int index) {
    return rows_.subspan(index * Environments::width_for(seen));
  };

  std::vector<float> transitions(transition_batch.size() * width);
  std::vector<float> actions(transition_batch.environments * acted);
  for (int step = 0; step < transition_batch.steps; ++step, ++steps_) {
    const auto transition_of = [&](int index) {
      return &transitions[((std::int64_t{step} * transition_batch.environments) + index) * width];
    };
    for (int index = 0; index < transition_batch.environments; ++index) {
      float* transition = transition_of(index);
      const auto observation = row_of(index).subspan(Environments::kObservations + seen, seen);
      const auto action = std::span(actions).subspan(index * acted, acted);
      transition[TransitionBatch::kLogprob] =
          network.act(weights, observation, seed_of({settings_.seed, number, step, index}), action);
      std::ranges::copy(observation, transition + TransitionBatch::kObservation);
      std::ranges::copy(action, transition + width - acted);
    }
    rows_ = environments_->step(actions);
    for (int index = 0; index < transition_batch.environments; ++index) {
      float* transition = transition_of(index);
      const std::span<const float> row = row_of(index);
      transition[TransitionBatch::kReward] = row[Environments::kReward];
      transition[TransitionBatch::kTerminated] = row[Environments::kTerminated];
      transition[TransitionBatch::kEnded] = row[Environments::kEnded];
      std::ranges::copy(row.subspan(Environments::kObservations, seen),
                        transition + TransitionBatch::kObservation + seen);
      Episode& episode = episodes_[index];
      episode = {episode.reward + row[Environments::kReward], episode.steps + 1};
      if (row[Environments::kEnded] != 0)
        transition_batch.episodes.push_back(std::exchange(episode, {}));
    }
  }
  transition_batch.transitions = Array<float>(std::move(transitions));
  return transition_batch;
}

// An evaluation episode's start depends only on the seed and its number, so that every version of
// the weights meets the same episodes.
Episode EnvRunner::play_held_out(std::int64_t number, std::span<const float> weights) {
  const Spaces& spaces = settings_.network.spaces;
  if (!held_out_) held_out_ = settings_.make(1);
  std::span<const float> row = held_out_->reset(seed_of({settings_.seed, -1, number}));
  std::vector<float> action(spaces.action_width());
  Episode episode;
  do {
    static_cast<void>(
        settings_.network.act(weights, row.last(spaces.observation_size), std::nullopt, action));
    row = held_out_->step(action);
    episode.reward += row[Environments::kReward];
    ++steps_;
  } while (++episode.steps < settings_.longest_held_out && row[Environments::kEnded] == 0);
  return episode;
}

}  // namespace sluice
