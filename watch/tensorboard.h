#pragma once

#include <optional>

#include "watch/logger.h"

namespace sluice {

// At each recovery it starts a new event file and empties the last, so that no step has two values.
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
