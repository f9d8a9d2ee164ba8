#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rollout/trajectory.h"
#include "runtime/os/files.h"
#include "runtime/wire/fields.h"

// A checkpoint's manifest holds everything besides tensors. The learning rate schedule and AdamW's
// step count follow from the step, and every random draw follows from the seed and its prompt, so
// they need no stored state.
namespace sluice {

inline constexpr auto kManifestFile = "checkpoint.json";
inline constexpr std::array kTensorFiles{"model.safetensors", "first_moment.safetensors",
                                         "second_moment.safetensors"};
// A reproducible trial stores the groups of its unfinished prompts too, since older weights sampled
// them.
inline constexpr auto kGroupsFile = "groups.msgpack";

// A prompt that has been drawn from the data and has no outcome yet.
struct Attempt {
  PromptId prompt;
  int crashes = 0;  // The crashes of processes that held this prompt among other prompts.
  int strikes = 0;  // The crashes and hangs that were traced to this prompt.
  // An earlier prompt has a lower place. A manifest stores only the order of its list.
  std::int64_t place = 0;
  WIRE_FIELDS(prompt, crashes, strikes, place);
};

// How far training has got through the data.
struct DataPosition {
  // The number of prompts drawn over all epochs. Each has either ended or is in `unfinished`.
  std::int64_t drawn = 0;
  std::vector<Attempt> unfinished;
  std::vector<double> returns{};  // The returns of a control task's latest episodes, oldest first.
  // The step's reward, if it is eligible to meet train.stop_at_reward.
  std::optional<double> reward{};
  WIRE_FIELDS(drawn, unfinished, returns, reward);
};

// The number of rows in each of the journal's files: ledger.jsonl, metrics.jsonl and samples.jsonl.
struct JournalLength {
  std::int64_t ledger = 0;
  std::int64_t metrics = 0;
  std::int64_t samples = 0;
};

// The state of a trial just after `step` was recorded. Step 0 is the start.
struct Checkpoint {
  Step step;
  DataPosition data;
  JournalLength journal;
};

std::string to_manifest(const Checkpoint& checkpoint);

// Parses a manifest. Throws Damaged, naming `file`, unless the text is a valid manifest for data of
// `rows` rows.
Checkpoint from_manifest(std::string_view text, std::int64_t rows, const fs::path& file);

}  // namespace sluice
