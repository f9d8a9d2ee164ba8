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

// What a checkpoint holds besides tensors. The schedule and AdamW's count follow from the step, and
// every random draw from the seed and its prompt, so neither has a state of its own.
namespace sluice {

inline constexpr auto kManifestFile = "checkpoint.json";
inline constexpr std::array kTensorFiles{"model.safetensors", "first_moment.safetensors",
                                         "second_moment.safetensors"};

// A prompt that has been drawn and has not ended.
struct Attempt {
  PromptId prompt;
  int crashes = 0;  // Of a process that had it among others.
  int strikes = 0;  // Crashes and hangs that were its own doing.
  WIRE_FIELDS(prompt, crashes, strikes);
};

struct DataPosition {
  std::int64_t drawn = 0;  // Prompts, over all epochs. Each has ended or is unfinished.
  std::vector<Attempt> unfinished;
  std::vector<double> returns{};   // Of a control task's last episodes, the oldest first.
  std::optional<double> reward{};  // The step's, if train.stop_at_reward can be met by it.
  WIRE_FIELDS(drawn, unfinished, returns, reward);
};

struct JournalLength {  // In rows.
  std::int64_t ledger = 0;
  std::int64_t metrics = 0;
  std::int64_t samples = 0;
};

// The instant at which `step` had been recorded. Step 0 is the start.
struct Checkpoint {
  Step step;
  DataPosition data;
  JournalLength journal;
};

std::string to_manifest(const Checkpoint& checkpoint);

// Throws Damaged, naming `file`, unless it is a position in data of `rows` rows.
Checkpoint from_manifest(std::string_view text, std::int64_t rows, const fs::path& file);

}  // namespace sluice
