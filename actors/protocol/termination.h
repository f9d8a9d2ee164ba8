#pragma once

#include <cstdint>
#include <string>

// Describes how a trial ended.
namespace sluice {

enum class Ending : std::uint8_t { kFinished, kStopped, kSignalled, kFailed };

struct Termination {
  Ending ending = Ending::kFinished;
  // The first cause of a failure rather than its symptoms, or what went wrong during a stop.
  std::string cause{};
};

}  // namespace sluice
