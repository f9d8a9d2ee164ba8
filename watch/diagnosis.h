#pragma once

#include <string>
#include <vector>

#include "runtime/config/config_writer.h"
#include "watch/learning_trend.h"

namespace sluice {

// A likely reason why a trial is not learning. The texts are whole sentences.
struct Diagnosis {
  std::string cause;    // A fixed name for scripts, such as "cut_off".
  std::string finding;  // What the metrics show.
  std::string remedy;   // The setting to change.
};

// Returns the diagnoses that hold at the trial's last step. docs/diagnosis.md has the rules.
std::vector<Diagnosis> diagnose(const LearningTrend& trend, const SettingTexts& settings);

}  // namespace sluice
