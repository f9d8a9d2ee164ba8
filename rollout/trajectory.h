#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "runtime/base/number.h"
#include "runtime/wire/array.h"
#include "runtime/wire/fields.h"
#include "runtime/wire/message_type.h"

// The data that rollouts produce and the learner trains on: the scored samples of a language model,
// or the transitions of a control task such as CartPole.
namespace sluice {

using Token = std::int32_t;
using ExpertId = std::int16_t;

// A version numbers the weights. Version 0 is the starting model, and step n trains version n - 1
// and publishes version n.
using PolicyVersion = Number<struct PolicyVersionKind>;
using Step = Number<struct StepKind>;

inline Step step_that_trains(PolicyVersion version) { return {version.value + 1}; }
inline Step step_that_publishes(PolicyVersion version) { return {version.value}; }
inline PolicyVersion published_by(Step step) { return {step.value}; }

// Identifies one use of one row of the data. Epochs and rows count from 0. A control task has no
// data, so its rows are just serial numbers.
struct PromptId {
  std::int64_t epoch = 0;
  std::int64_t row = 0;
  bool held_out = false;  // Whether the row is from the evaluation data.
  auto operator<=>(const PromptId&) const = default;
  WIRE_FIELDS(epoch, row, held_out);
};
std::string name_of(PromptId prompt);  // Returns text such as "row 5".

struct VersionRange {
  PolicyVersion oldest;
  PolicyVersion newest;
  WIRE_FIELDS(oldest, newest);
};

// Tokens that a tool or an environment wrote between two of the policy's turns.
struct Observation {
  std::int64_t start = 0;
  std::int64_t length = 0;
  WIRE_FIELDS(start, length);
};

// The tokens that a server ran for a group, apart from those of decode steps.
struct PrefillCounts {
  std::int64_t tokens = 0;
  std::int64_t repeated = 0;  // Those that it had run before an update or a preemption.
  // The seconds of all the server's steps since the previous group finished there, and the part of
  // them that went into repeated tokens of any group.
  double server_seconds = 0;
  double repeating_seconds = 0;
  WIRE_FIELDS(tokens, repeated, server_seconds, repeating_seconds);

  PrefillCounts& operator+=(const PrefillCounts& other);
};

// With top-k or top-p, a token is drawn from at most this many.
inline constexpr int kMaxKeptTokens = 1024;

// For each token that was sampled with top-k or top-p, the tokens that it was drawn from. Without
// those two, both arrays are empty.
struct KeptTokens {
  Array<std::int32_t> ends;  // Where each token's list ends in `tokens`.
  Array<Token> tokens;

  static KeptTokens of(const std::vector<std::vector<Token>>& lists);
  [[nodiscard]] bool empty() const { return ends.size() == 0; }
  [[nodiscard]] Array<Token> operator[](std::int64_t index) const;
  [[nodiscard]] bool well_formed(std::int64_t count) const;
};

// What a server generated for one prompt. The arrays have an entry for each token, sample after
// sample.
struct Completions {
  std::vector<int> lengths;
  std::vector<int> truncated;  // The samples that reached the length limit before they ended.
  Array<Token> tokens;
  Array<float> logprobs;  // Each token's log-prob under the distribution that it was sampled from.
  Array<PolicyVersion> versions;  // The version of the weights that gave that distribution.
  // The observations are in order, and no sample starts or ends with one.
  std::vector<Observation> observations{};
  // In a mixture of experts, the experts that each input token used when the server sampled from
  // it, layer after layer. The input tokens are the prompt, and then each sample without its last
  // token. The array is empty unless the learner replays this routing.
  Array<ExpertId> routing{};
  PrefillCounts prefill{};
  KeptTokens kept{};
  WIRE_FIELDS(lengths, truncated, observations, prefill);

  static void visit_arrays(auto& self, auto visit) {
    visit(self.tokens);
    visit(self.logprobs);
    visit(self.versions);
    visit(self.routing);
    visit(self.kept.ends);
    visit(self.kept.tokens);
  }
  [[nodiscard]] bool well_formed() const;
  [[nodiscard]] VersionRange version_range() const;
};

// Consecutive tokens of a sequence, from `begin` up to `end`.
struct TokenRange {
  int begin = 0;
  int end = 0;
  WIRE_FIELDS(begin, end);
};

// Consecutive tokens of a TrajectoryTree. They follow the last token of their parent, which is an
// earlier segment, or else they begin a sequence.
struct Segment {
  std::optional<int> parent;
  int length = 0;
  // The sample for which the policy drew these tokens. Other tokens are read and carry no loss.
  std::optional<int> sample{};
  WIRE_FIELDS(parent, length, sample);
};

// All the tokens of a group, as a prefix tree. A token's context is its path from a root, so what
// several samples or turns share is stored and computed once. A plain sample is one segment after
// the prompt, and an agent's episode may have many leaves.
struct TrajectoryTree {
  std::vector<Segment> segments;
  Array<Token> tokens;  // Segment after segment.
  // These two have an entry for each sampled token, with the meanings that Completions gives.
  Array<float> logprobs;
  Array<PolicyVersion> versions;
  // The experts to replay for each token, or nothing. The entry of a leaf's last token is not used.
  Array<ExpertId> routing{};
  KeptTokens kept{};  // Like `logprobs`, this covers the sampled tokens.
  WIRE_FIELDS(segments);

  static void visit_arrays(auto& self, auto visit) {
    visit(self.tokens);
    visit(self.logprobs);
    visit(self.versions);
    visit(self.routing);
    visit(self.kept.ends);
    visit(self.kept.tokens);
  }
  [[nodiscard]] bool well_formed(int samples) const;
};

struct Episode {
  double reward = 0;  // The sum of the rewards of the episode's steps.
  std::int64_t steps = 0;
  WIRE_FIELDS(reward, steps);
};

// A control task's group: the same number of steps from each of several environments.
struct TransitionBatch {
  static constexpr MessageType kType{.name = "transitions", .has_arrays = true, .is_checked = true};
  // A transition has these columns, then the observation acted on, the observation that the step
  // reached, and the action.
  enum Column : std::uint8_t { kLogprob, kReward, kTerminated, kEnded, kObservation };
  static std::int64_t width_for(int observation_size, int action_size) {
    return kObservation + (2 * observation_size) + action_size;
  }

  std::int64_t number = 0;
  int steps = 0;
  int environments = 0;
  PolicyVersion version{};
  std::vector<Episode> episodes{};  // The episodes that ended in this batch.
  Array<float> transitions{};       // [steps, environments, width]
  WIRE_FIELDS(number, steps, environments, version, episodes);

  static void visit_arrays(auto& self, auto visit) { visit(self.transitions); }
  [[nodiscard]] VersionRange version_range() const { return {version, version}; }
  [[nodiscard]] std::int64_t size() const { return std::int64_t{steps} * environments; }
  [[nodiscard]] float at(std::int64_t transition, Column column) const {
    return transitions[(transition * (transitions.size() / size())) + column];
  }
  [[nodiscard]] bool well_formed() const;
};

// Holds a reward for each sample. A sample whose reward failed has none, and is left out of the
// group's mean, its deviation and the loss.
using Rewards = std::vector<std::optional<double>>;

inline constexpr int kFewestScoredSamples = 2;
int count_scored(const Rewards& rewards);

// A language model's group: the samples of one row of the data, and their rewards. In a task with
// several turns, a sample is a whole episode.
struct TextGroup {
  static constexpr MessageType kType{.name = "text", .has_arrays = true, .is_checked = true};
  TrajectoryTree tree{};
  // These three are for metrics. A length includes the replies of tools or an environment.
  std::vector<int> lengths{};
  std::vector<int> truncated{};
  PrefillCounts prefill{};
  Rewards rewards{};
  // The learner lists here the samples that cannot change the gradient, and so need no pass.
  std::vector<int> skipped{};
  std::vector<int> masked{};  // These samples are left out of the loss, whatever their rewards.
  bool needs_rewards = true;  // If this is false, a sample is trained without a reward too.
  int failed = 0;             // The number of samples whose episode or reward has failed.
  WIRE_FIELDS(tree, lengths, truncated, prefill, rewards, skipped, masked, needs_rewards, failed);

  static void visit_arrays(auto& self, auto visit) {
    TrajectoryTree::visit_arrays(self.tree, visit);
  }
  [[nodiscard]] bool well_formed() const;
  [[nodiscard]] VersionRange version_range() const;  // Some token must have been sampled.
  // Returns the number of tokens that the policy drew for each sample.
  [[nodiscard]] std::vector<int> sampled_lengths() const;
  [[nodiscard]] bool is_in_loss(int sample) const;
  // Returns whether the learner runs that sample forward and backward.
  [[nodiscard]] bool computes(int sample) const;
};

// A group is the unit of work that the manager hands to a rollout actor, and that the learner
// trains on.
using Group = std::variant<TextGroup, TransitionBatch>;

bool is_well_formed(const Group& group);
VersionRange version_range(const Group& group);
void visit_arrays_of(auto& group, auto visit) {
  std::visit([&](auto& kind) { std::remove_cvref_t<decltype(kind)>::visit_arrays(kind, visit); },
             group);
}

}  // namespace sluice
