#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "actors/config/placement.h"
#include "model/control/spaces.h"
#include "rollout/prompt_order.h"
#include "rollout/trajectory.h"
#include "runtime/cluster/placer.h"
#include "runtime/network/access.h"
#include "runtime/wire/fields.h"

namespace sluice {

// The only part of Inputs that differs from host to host.
struct HostFacts {
  std::string name = "local";
  Capacity capacity{Resources({{kCpus, 1}})};
  Access access{};
  // The trial's folder on the launcher's host. Only a learner needs to see that folder.
  std::string trial_folder{};
  WIRE_FIELDS(name, capacity, access, trial_folder);
};

// The settings of `sluice serve`, whose worker answers any client instead of running an agent.
struct ServeSettings {
  std::string model;  // The name that the API gives the model.
  std::string host;
  int port = 0;
  std::optional<int> max_new_tokens;  // The limit of an answer for which the client sets none.
  WIRE_FIELDS(model, host, port, max_new_tokens);
};

// What the launcher found out about the model, the data and the machine, and passes to the actors.
struct Inputs {
  // The folder is empty on a resume that does not need the starting model.
  std::string model_folder;
  std::vector<Token> end_tokens;
  std::vector<int> prompt_tokens;  // The length of each row's prompt.
  int max_prompt_tokens = 0;       // A row with a longer prompt is skipped.
  Token largest_token = 0;         // The largest token id in any prompt.
  std::string model_fingerprint{};
  std::string data_fingerprint{};
  // Copies of the source files of the user's functions and classes, so that an edit does not affect
  // a running trial.
  std::map<std::string, std::vector<char>> sources{};
  Placement placement{};
  // The size of each server's KV cache. The config keeps `auto`, so that a resume sizes the cache
  // again.
  int cache_tokens = 0;
  int least_cache_tokens = 0;  // The cache size that the longest prompt needs.
  // The prompt length that memory is planned for, including what an environment adds.
  int longest_prompt = 0;
  bool has_room_for_checkpoint = true;  // As in MemoryPlan.
  HostFacts host{};
  bool trace = false;
  // The prompt length of each held-out row. A control task has one entry for each episode.
  std::vector<int> eval_prompt_tokens{};
  std::string eval_fingerprint{};
  // Whether the launch only evaluates its starting model, for `sluice eval`.
  bool evaluates_only = false;
  // The observation and action spaces, which only a control task has.
  std::optional<Spaces> spaces{};
  // The tokens of all prompts, if there are few enough. A worker can then supply prompts before its
  // tokenizer has loaded.
  std::vector<char> prompt_ids{};
  std::string launch{};  // An id that is unique to this launch.
  // The local time of the trial's first launch, which chat templates use as the current time.
  std::string started{};
  std::int64_t environment_bytes = 0;  // The memory that one sample's environment takes.
  Step evaluated_step{};               // The checkpoint that `sluice eval` starts from.
  std::string starting_adapters{};     // With LoRA, the file of the adapters to start from.
  std::optional<ServeSettings> serving{};
  // The data sets of task.data and of task.eval_data. Each list is empty unless its data is a mix.
  std::vector<SourceRows> mix{};
  std::vector<SourceRows> eval_mix{};
  bool has_branching_rows = false;  // Whether some example of SFT takes more than one path.
  std::vector<std::vector<char>> token_bytes{};  // With sampling.stop, the text of each token.
  std::string teacher_folder{};
  std::string teacher_fingerprint{};
  std::string adapters_fingerprint{};
  std::optional<int> max_held_out_tokens{};  // It takes the place of max_prompt_tokens, if set.
  WIRE_FIELDS(model_folder, end_tokens, prompt_tokens, max_prompt_tokens, largest_token,
              model_fingerprint, data_fingerprint, sources, placement, cache_tokens,
              least_cache_tokens, longest_prompt, has_room_for_checkpoint, host, trace,
              eval_prompt_tokens, eval_fingerprint, evaluates_only, spaces, prompt_ids, launch,
              started, environment_bytes, evaluated_step, starting_adapters, serving, mix, eval_mix,
              has_branching_rows, token_bytes, teacher_folder, teacher_fingerprint,
              adapters_fingerprint, max_held_out_tokens);

  [[nodiscard]] Step last_step(const GateOptions& gate) const {
    return evaluates_only ? Step{} : gate.last_step();
  }

  // A control task has a single epoch, which never ends.
  [[nodiscard]] std::int64_t rows() const { return spaces ? 1LL << 53 : std::ssize(prompt_tokens); }
  [[nodiscard]] std::vector<SourceRows> parts() const {
    return mix.empty() ? std::vector{SourceRows{"", 0, rows()}} : mix;
  }
  // Returns the data set that has the row. It has no name unless the data is a mix.
  [[nodiscard]] SourceRows source_of(PromptId prompt) const {
    for (const SourceRows& part : prompt.held_out ? eval_mix : mix) {
      if (prompt.row < part.first + part.rows) return part;
    }
    return {};
  }
  [[nodiscard]] int prompt_limit(bool held_out) const {
    return held_out ? max_held_out_tokens.value_or(max_prompt_tokens) : max_prompt_tokens;
  }
  [[nodiscard]] int tokens_in(PromptId prompt) const {
    return spaces ? 0 : (prompt.held_out ? eval_prompt_tokens : prompt_tokens)[prompt.row];
  }
};

}  // namespace sluice
