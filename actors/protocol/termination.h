#pragma once

#include <cstdint>
#include <string>

namespace sluice {

enum class Ending : std::uint8_t { kFinished, kStopped, kSignalled, kFailed };

struct Termination {
  Ending ending = Ending::kFinished;
  std::string cause{};  // Of a failure: the first, not its symptoms. Or what spoiled a stop.
};

}  // namespace sluice
