#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "learner/loss/objective_options.h"
#include "model/spec/token_batch.h"
#include "rollout/trajectory.h"

// Packs groups, each the samples of one prompt, into micro-batches without padding. The `budget` is
// the most tokens in one micro-batch.
namespace sluice {

// The input of one forward and backward pass. Every list except `routing` has an entry for each
// sampled token.
struct MicroBatch {
  TokenBatch batch;
  std::vector<std::int64_t> rows;  // The batch row that predicts the token.
  std::vector<std::int64_t> targets;
  std::vector<float> rollout_logprobs;
  std::vector<float> advantages;
  std::vector<float> weights;         // The weight of the token's loss.
  std::vector<std::int64_t> samples;  // The index, within the pack, of the token's sample.
  // Empty unless the weights will change before this micro-batch is trained on.
  std::vector<float> old_logprobs;
  // The experts to replay for each row of the batch, layer after layer. Without replay it is empty.
  std::vector<ExpertId> routing;
  std::vector<Array<Token>>
      kept;                 // What each token was drawn from. It is empty without top-k or top-p.
  bool is_prefix = false;   // Whether later micro-batches continue from this one's tokens.
  bool is_padding = false;  // Whether this is a padding().
  bool has_loss = true;     // If this is false, the only target is a placeholder.
};

// A pack holds whole groups, each a tree of tokens. Usually all of them are in `first`. If a single
// group is over the budget, `first` holds the prefixes that its leaves share, and `rest` holds the
// leaves, whose contexts number the rows of `first` before their own rows. `first` then takes up to
// the budget or the tree's longest path, whichever is more. A prefix that does not fit there runs
// in each micro-batch that needs it.
struct Pack {
  MicroBatch first;
  std::vector<MicroBatch> rest;
  std::vector<float> lengths;  // The number of sampled tokens in each sample.
  int states = 0;  // The n-th span that others continue leaves its recurrent state in slot n.
  bool splits_samples = false;  // Whether some sample has targets in several of `rest`.
  double divisor = 0;           // This pack's share of the loss denominator.
};

// Returns a micro-batch of one token that stands alone, and adds nothing to the loss or to any
// metric. A sharded rank runs it while other ranks have real work.
MicroBatch padding();

// Returns the number of tokens that a group takes in a pack. A leaf's last token predicts
// nothing, and so is left out.
std::int64_t packed_size(const Group& group);

// `groups` must fit `budget` together, or be a single group. A micro-batch exceeds the budget only
// if one path of a tree does. A skipped sample counts only in the divisor, and if all are
// skipped, `first` is a padding().
Pack pack_groups(std::span<const Group> groups, int budget, const Objective& objective);

// Returns how many of the leading `groups` go into one pack.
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
