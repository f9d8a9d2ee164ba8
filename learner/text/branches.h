#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "rollout/trajectory.h"

// Finds the part of a group's trajectory tree that the learner must run.
namespace sluice {

// Segments that follow each other without a fork, and so run as one span. A root segment is a
// branch of its own, so that a prompt and a sample need not fit into one micro-batch.
struct Branch {
  std::optional<int> parent;  // An earlier branch.
  std::vector<int> segments{};
  // The number of tokens that the model reads. A leaf's last token predicts nothing, and is left
  // out.
  std::int64_t inputs = 0;
  bool is_leaf = false;
};

// Returns the branches that lead to a token of a sample that the learner computes.
std::vector<Branch> branches_of(const TextGroup& group);

}  // namespace sluice
