// Implements the delta encoding with which a stream sends only the values that have changed. Each
// change is the number of unchanged values before it, as a LEB128 varint, and then the new value's
// bytes.

#include "runtime/network/delta.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "runtime/wire/packet.h"

namespace sluice {
namespace {

constexpr unsigned kMoreDigits = 0x80;

// Returns the offset of the first differing byte from `start` on, or the size if no byte differs.
std::size_t next_difference(std::span<const char> left, std::span<const char> right,
                            std::size_t start) {
  constexpr std::size_t kWord = sizeof(std::uint64_t);
  while (start + kWord <= left.size() && std::memcmp(&left[start], &right[start], kWord) == 0) {
    start += kWord;
  }
  while (start < left.size() && left[start] == right[start]) ++start;
  return start;
}

}  // namespace

std::optional<std::vector<char>> encode_changes(std::span<const char> before,
                                                std::span<const char> after, int value_bytes) {
  if (before.size() != after.size() || after.size() % value_bytes != 0) return std::nullopt;
  std::vector<char> changes;
  for (std::size_t done = 0; changes.size() < after.size();) {
    const std::size_t place = next_difference(before, after, done) / value_bytes * value_bytes;
    if (place == after.size()) return changes;
    std::size_t gap = (place - done) / value_bytes;
    for (; gap >= kMoreDigits; gap /= kMoreDigits) {
      changes.push_back(static_cast<char>(gap | kMoreDigits));
    }
    changes.push_back(static_cast<char>(gap));
    done = place + value_bytes;
    changes.insert(changes.end(), after.begin() + place, after.begin() + done);
  }
  return std::nullopt;
}

void apply_changes(std::span<const char> changes, std::span<char> before, int value_bytes) {
  const auto take = [](auto& bytes, std::size_t count) {
    if (count > bytes.size()) throw MalformedMessage("a change lies outside its chunk");
    return std::exchange(bytes, bytes.subspan(count)).first(count);
  };
  while (!changes.empty()) {
    std::size_t gap = 0;
    unsigned digit = kMoreDigits;
    for (unsigned shift = 0; digit >= kMoreDigits && shift < 35; shift += 7) {
      digit = static_cast<unsigned char>(take(changes, 1)[0]);
      gap |= std::size_t{digit % kMoreDigits} << shift;
    }
    take(before, gap * value_bytes);
    std::ranges::copy(take(changes, value_bytes), take(before, value_bytes).begin());
  }
}

}  // namespace sluice
