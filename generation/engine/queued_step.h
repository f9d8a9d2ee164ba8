#pragma once

#include <c10/core/Event.h>

#include <optional>

#include "generation/engine/model_runner.h"
#include "generation/jobs.h"

namespace sluice {

// A step that its device may still be running, with the copy of its output to the host queued
// behind it.
class QueuedStep {
 public:
  explicit QueuedStep(const StepOutput& output);

  // Waits for this step alone, and not for any that was queued later. Throws UserError if the
  // model's logits were not finite.
  [[nodiscard]] TokensSampled wait() const;

 private:
  StepOutput on_host_;
  std::optional<c10::Event> copied_;
};

}  // namespace sluice
