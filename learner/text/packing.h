#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "learner/loss/objective_options.h"
#include "model/spec/token_batch.h"
#include "rollout/trajectory.h"

namespace sluice {

// One forward and backward pass. All but `batch` have an entry for each sampled token.
struct MicroBatch {
  TokenBatch batch;
  std::vector<std::int64_t> rows;  // The token of the batch that predicts it.
  std::vector<std::int64_t> targets;
  std::vector<float> rollout_logprobs;
  std::vector<float> advantages;
  std::vector<float> weights;         // Of its loss.
  std::vector<std::int64_t> samples;  // Which of the pack's it is of.
  std::vector<float> old_logprobs;    // Empty until the weights are about to change in a step.
};

// Whole groups, each prompt once. Usually they are all in `first`. If one group is over the budget
// alone, `first` is its prompt and `rest` its samples, whose contexts count the rows of `first`
// before their own.
struct Pack {
  MicroBatch first;
  std::vector<MicroBatch> rest;
  std::vector<float> lengths;  // Of each sample.
  double divisor = 0;          // Its part of the loss's.
};

// The tokens that a group takes in a pack. A sample's last token predicts nothing, and takes none.
std::int64_t packed_size(const Group& group);

// `groups` fit `budget` together, or are just one. Only a single prompt or sample can exceed it.
Pack pack_groups(std::span<const Group> groups, int budget, const Objective& objective);

// How many of the first `groups` go in one pack.
template <class Groups>
std::size_t count_for_a_pack(const Groups& groups, int budget) {
  std::size_t count = 0;
  for (std::int64_t tokens = 0; count < groups.size(); ++count) {
    tokens += packed_size(groups[count]);
    if (count > 0 && tokens > budget) break;
  }
  return count;
}

}  // namespace sluice
