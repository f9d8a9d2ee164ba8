#pragma once

#include <span>
#include <vector>

#include "actors/protocol/protocol.h"

// Converts scored groups to and from a checkpoint's groups.msgpack, which docs/format.md describes.
namespace sluice {

Frame encode_groups(std::span<const GroupReady> groups);
// The groups have no leases yet. No bytes give no groups.
std::vector<GroupReady> decode_groups(const Frame& bytes);

}  // namespace sluice
