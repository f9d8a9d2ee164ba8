#pragma once

#include <cstdint>

namespace sluice {

// How the manager chooses the generation server for a group (the samples of one prompt).
enum class Routing : std::uint8_t { kLeastTokens, kLeastRequests, kRoundRobin };

}  // namespace sluice
