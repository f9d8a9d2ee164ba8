#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "actors/config/placement.h"
#include "model/control/spaces.h"
#include "rollout/trajectory.h"
#include "runtime/cluster/placer.h"
#include "runtime/network/access.h"
#include "runtime/wire/fields.h"

namespace sluice {

// The one part of Inputs that each host has its own of.
struct HostFacts {
  std::string name = "local";
  Capacity capacity{Resources({{kCpus, 1}})};
  Access access{};
  std::string trial_folder{};  // The launcher's, which only a learner needs to see.
  WIRE_FIELDS(name, capacity, access, trial_folder);
};

// What the launcher found out about the model, the data and the machine, for the actors.
struct Inputs {
  std::string model_folder;  // Empty on a resume that has no use for the starting model.
  std::vector<Token> end_tokens;
  std::vector<int> prompt_tokens;  // For each row.
  int max_prompt_tokens = 0;       // A longer row is skipped.
  Token largest_token = 0;         // In any prompt.
  std::string model_fingerprint{};
  std::string data_fingerprint{};
  // The files of the user's functions and classes, so that an edit does not reach a running trial.
  std::map<std::string, std::vector<char>> sources{};
  Placement placement{};
  int cache_tokens = 0;  // Of each server. The config keeps `auto`, so that a resume sizes it anew.
  int least_cache_tokens = 0;  // That the longest prompt needs.
  int longest_prompt = 0;      // That memory is planned for, with what an environment adds to it.
  bool recompute = false;      // The config keeps `auto` for this too.
  HostFacts host{};
  bool trace = false;
  std::vector<int> eval_prompt_tokens{};  // For each held-out row, or episode of a control task.
  std::string eval_fingerprint{};
  bool evaluates_only = false;     // The starting model, for `sluice eval`.
  std::optional<Spaces> spaces{};  // Of a control task.
  // All prompts' tokens, if they are few. A worker then has them before it has its tokenizer.
  std::vector<char> prompt_ids{};
  std::string launch{};  // No other has the same.
  std::string
      started{};  // The local time of the trial's first launch, which templates take for now.
  std::int64_t environment_bytes = 0;  // Of the memory that one sample's environment takes.
  Step evaluated_step{};               // The checkpoint that `sluice eval` starts from.
  std::string starting_adapters{};     // The file of a LoRA checkpoint that is evaluated.
  WIRE_FIELDS(model_folder, end_tokens, prompt_tokens, max_prompt_tokens, largest_token,
              model_fingerprint, data_fingerprint, sources, placement, cache_tokens,
              least_cache_tokens, longest_prompt, recompute, host, trace, eval_prompt_tokens,
              eval_fingerprint, evaluates_only, spaces, prompt_ids, launch, started,
              environment_bytes, evaluated_step, starting_adapters);

  [[nodiscard]] Step last_step(const GateOptions& gate) const {
    return evaluates_only ? Step{} : gate.last_step();
  }

  // A control task has just one epoch, which never ends.
  [[nodiscard]] std::int64_t rows() const { return spaces ? 1LL << 53 : std::ssize(prompt_tokens); }
  [[nodiscard]] int tokens_in(PromptId prompt) const {
    return spaces ? 0 : (prompt.held_out ? eval_prompt_tokens : prompt_tokens)[prompt.row];
  }
};

}  // namespace sluice
