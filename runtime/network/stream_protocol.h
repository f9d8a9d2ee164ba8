#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>

#include "runtime/wire/fields.h"

// Between a StreamReader and a StreamSource. A question is one frame, and an answer two.
namespace sluice::stream {

inline constexpr std::int64_t kChunkBytes = 1 << 20;

struct AskChunk {
  std::string name;
  std::string base;  // What the reader holds already, if anything.
  std::int64_t index = 0;
  WIRE_FIELDS(name, base, index);
};

struct Chunk {
  bool found = false;
  std::int64_t total_bytes = 0;
  int value_bytes = 0;     // If above 0, the next frame has the changes since the base.
  std::string checksum{};  // Of the chunk itself, so it covers the base and the changes too.
  WIRE_FIELDS(found, total_bytes, value_bytes, checksum);
};

template <class Byte>
std::span<Byte> chunk_of(std::span<Byte> bytes, std::int64_t index) {
  const std::int64_t start = std::min(index * kChunkBytes, std::ssize(bytes));
  return bytes.subspan(start, std::min(kChunkBytes, std::ssize(bytes) - start));
}

}  // namespace sluice::stream
