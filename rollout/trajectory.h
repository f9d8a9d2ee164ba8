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

namespace sluice {

using Token = std::int32_t;

// Version 0 is the starting model. Step n trains version n - 1 and publishes version n.
using PolicyVersion = Number<struct PolicyVersionKind>;
using Step = Number<struct StepKind>;

inline Step step_that_trains(PolicyVersion version) { return {version.value + 1}; }
inline Step step_that_publishes(PolicyVersion version) { return {version.value}; }
inline PolicyVersion published_by(Step step) { return {step.value}; }

// One use of one row of the data. Both count from 0. A control task's rows are just numbers.
struct PromptId {
  std::int64_t epoch = 0;
  std::int64_t row = 0;
  bool held_out = false;  // It is a row of the evaluation's.
  auto operator<=>(const PromptId&) const = default;
  WIRE_FIELDS(epoch, row, held_out);
};
std::string name_of(PromptId prompt);  // "row 5".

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

// What was sampled for one prompt. The arrays have an entry for each token, sample after sample.
struct Completions {
  std::vector<int> lengths;
  int truncated = 0;  // Samples that reached the length limit before an end token.
  Array<Token> tokens;
  Array<float> logprobs;                    // Under the distribution that the token was drawn from.
  Array<PolicyVersion> versions;            // Of the weights that gave that distribution.
  std::vector<Observation> observations{};  // In order. No sample starts or ends with one.
  WIRE_FIELDS(lengths, truncated, observations);

  static void visit_arrays(auto& self, auto visit) {
    visit(self.tokens);
    visit(self.logprobs);
    visit(self.versions);
  }
  [[nodiscard]] bool well_formed() const;
  [[nodiscard]] VersionRange version_range() const;
  [[nodiscard]] std::vector<bool> sampled() const;  // For each token: whether it is the policy's.
};

struct Episode {
  double reward = 0;  // The sum of its steps'.
  std::int64_t steps = 0;
  WIRE_FIELDS(reward, steps);
};

// A control task's group: the same number of steps from each of some environments.
struct TransitionBatch {
  static constexpr MessageType kType{.name = "transitions", .has_arrays = true, .is_checked = true};
  // A transition is these, then the observation, the one that the step reached, and the action.
  enum Column : std::uint8_t { kLogprob, kReward, kTerminated, kEnded, kObservation };
  static std::int64_t width_for(int observation_size, int action_size) {
    return kObservation + (2 * observation_size) + action_size;
  }

  std::int64_t number = 0;
  int steps = 0;
  int environments = 0;
  PolicyVersion version{};
  std::vector<Episode> episodes{};  // That ended in it.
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

// A sample has none if its reward failed. It is then left out of mean, deviation and loss.
using Rewards = std::vector<std::optional<double>>;

inline constexpr int kFewestScoredSamples = 2;
int count_scored(const Rewards& rewards);

// One prompt's samples, scored.
struct TextGroup {
  static constexpr MessageType kType{.name = "text", .has_arrays = true, .is_checked = true};
  Array<Token> prompt{};
  Completions completions{};
  Rewards rewards{};
  WIRE_FIELDS(completions, rewards);

  static void visit_arrays(auto& self, auto visit) {
    visit(self.prompt);
    Completions::visit_arrays(self.completions, visit);
  }
  [[nodiscard]] bool well_formed() const;
  [[nodiscard]] VersionRange version_range() const { return completions.version_range(); }
};

// The unit of leasing and of training.
using Group = std::variant<TextGroup, TransitionBatch>;

bool is_well_formed(const Group& group);
VersionRange version_range(const Group& group);
void visit_arrays_of(auto& group, auto visit) {
  std::visit([&](auto& kind) { std::remove_cvref_t<decltype(kind)>::visit_arrays(kind, visit); },
             group);
}

}  // namespace sluice
