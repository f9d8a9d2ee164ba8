#pragma once

#include <span>
#include <vector>

#include "rollout/trajectory.h"

namespace sluice {

// Builds a group's TrajectoryTree from what a server generated. The arrays are copied.
class TreeBuilder {
 public:
  // Adds the first `length` tokens that an agent's episode, `sample`, got in answer to `prompt`.
  // The prompt shares its longest prefix that is in the tree, but not tokens that another episode
  // sampled: those are seldom equal for long, and would cut the tree into tiny segments.
  void add_answer(std::span<const Token> prompt, const Completions& answer, int length, int sample);
  // Adds all the samples of one prompt, with their observations.
  void add_samples(std::span<const Token> prompt, const Completions& completions);
  // Adds one path of a supervised example. Its `targets` are trained, as sample 0.
  void add_example(std::span<const Token> path, std::span<const TokenRange> targets,
                   PolicyVersion version);
  // Takes the loss off what was sampled for an episode that is starting again.
  void forget(int sample);

  // The segments are in depth-first order.
  [[nodiscard]] TrajectoryTree build() const;

 private:
  struct Node {
    std::vector<Token> tokens{};
    // A sampled node lacks the routing of its last token, until a prompt goes past that token.
    std::vector<ExpertId> routing{};
    std::optional<int> sample{};
    std::vector<float> logprobs{};
    std::vector<PolicyVersion> versions{};
    std::vector<std::vector<Token>> kept{};
    std::vector<int> children{};
  };
  // A path from the root that ends with the first `taken` tokens of `node`.
  struct Match {
    int node = 0;
    std::int64_t taken = 0;
    std::int64_t length = 0;
  };

  [[nodiscard]] Match match(std::span<const Token> prompt, std::span<const ExpertId> routing,
                            int sample);
  void split(int node, std::int64_t at);
  int add_node(int parent, std::span<const Token> tokens, std::span<const ExpertId> routing);
  void mark_sampled(int node, int sample, const Completions& completions, std::int64_t first);
  // Returns the entries of `count` tokens from `first` on, or of as many as `routing` has.
  [[nodiscard]] std::span<const ExpertId> part_of(std::span<const ExpertId> routing,
                                                  std::int64_t first, std::int64_t count) const;

  std::vector<Node> nodes_ = std::vector<Node>(1);  // Node 0 has no tokens, and is the root.
  std::int64_t routing_width_ = 0;
};

// Returns the group, still without rewards, of a task whose samples all follow one prompt.
TextGroup text_group(std::span<const Token> prompt, const Completions& completions);

}  // namespace sluice
