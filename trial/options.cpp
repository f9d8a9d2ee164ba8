// Declares and parses the `checkpoint.*` config keys.

#include "trial/options.h"

#include <nlohmann/json.hpp>

#include "runtime/base/errors.h"
#include "runtime/config/schema.h"

namespace sluice {
namespace {

constexpr auto kIntervals = "a number of steps, or a time from 10ms to 1000h in ms, s, m or h";

std::variant<int, Duration> read_interval(const Setting& setting) {
  const std::string text = setting.text();
  try {
    if (text.find_first_not_of("0123456789") != std::string::npos) {
      return read_duration(setting, std::chrono::milliseconds(10));
    }
    return static_cast<int>(setting.number(1, 1 << 30));
  } catch (const UserError&) {
    throw UserError("expected {}, not '{:.60}'", kIntervals, text);
  }
}

}  // namespace

void CheckpointOptions::declare(OptionSet& options) {
  const auto write = [this] {
    const int* steps = std::get_if<int>(&every);
    return steps != nullptr ? Json(*steps) : Json(duration_text(std::get<Duration>(every)));
  };
  options.add(
      {.key = "checkpoint.every",
       .values = kIntervals,
       .help = "A checkpoint is saved this often, which limits the work that a crash can cost. One "
               "is also saved after the last step, and when the trial is stopped.",
       .read = [this](const Setting& setting) { every = read_interval(setting); },
       .write = write,
       .schema = schema::any_of({schema::whole_number(1, 1 << 30), schema::duration()})});
  options.add("checkpoint.keep", keep, {1, 1 << 20},
              "Sluice keeps this many of the newest checkpoints.");
  options.add(
      "checkpoint.keep_best", keep_best, {0, 1 << 20},
      "Sluice also keeps this many of the checkpoints that scored best in "
      "[evaluation](evaluation.md). Unless this is 0, each evaluated step is checkpointed.");
}

bool CheckpointOptions::due(Step step, Duration since_the_last) const {
  const int* steps = std::get_if<int>(&every);
  return steps != nullptr ? step.value % *steps == 0 : since_the_last >= std::get<Duration>(every);
}

}  // namespace sluice
