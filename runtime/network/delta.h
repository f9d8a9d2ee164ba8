#pragma once

#include <optional>
#include <span>
#include <vector>

// The values that differ between two equally long arrays. Each is written as the number of equal
// values before it, in LEB128, and then its own bytes. Values are compared bit for bit.
namespace sluice {

// Empty if that would be no shorter than `after` itself.
std::optional<std::vector<char>> encode_changes(std::span<const char> before,
                                                std::span<const char> after, int value_bytes);

// Turns `before` into `after`. Throws MalformedMessage.
void apply_changes(std::span<const char> changes, std::span<char> before, int value_bytes);

}  // namespace sluice
