#pragma once

#include <optional>

#include "watch/logger.h"

namespace sluice {

// Writes a trial's metrics as TensorBoard event files. At each return to a checkpoint, the logger
// starts a new file and empties the earlier files, so that no step has two values.
class TensorBoardLogger final : public Logger {
 public:
  explicit TensorBoardLogger(TrialFolder folder) : folder_(std::move(folder)) {}

  void start_over() override;
  void add(Series series, Step step, const Metrics& metrics) override;

 private:
  void write(const std::string& event) const;

  TrialFolder folder_;
  std::optional<File> file_;
};

}  // namespace sluice
