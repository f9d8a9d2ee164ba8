#pragma once

#include <optional>
#include <span>
#include <vector>

// Delta encoding lists the values that differ between two arrays of equal length. Each change is
// written as the number of unchanged values before it, in LEB128, and then the new value's bytes.
// Values are compared bit for bit.
namespace sluice {

// Returns nothing if the encoding would be no shorter than `after` itself.
std::optional<std::vector<char>> encode_changes(std::span<const char> before,
                                                std::span<const char> after, int value_bytes);

// Turns `before` into `after`. Throws MalformedMessage.
void apply_changes(std::span<const char> changes, std::span<char> before, int value_bytes);

}  // namespace sluice
