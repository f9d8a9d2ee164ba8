#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>

#include "runtime/wire/fields.h"

// The messages with which a StreamReader fetches a blob from a StreamSource in chunks. A request is
// one frame, an AskChunk. A reply is two frames: a Chunk, and then the data.
namespace sluice::stream {

inline constexpr std::int64_t kChunkBytes = 1 << 20;

struct AskChunk {
  std::string name;
  std::string base;  // The name of the blob that the reader already holds, if any.
  std::int64_t index = 0;
  WIRE_FIELDS(name, base, index);
};

struct Chunk {
  bool found = false;
  std::int64_t total_bytes = 0;
  int value_bytes = 0;  // If this size is above 0, the data is a delta against the base.
  // The checksum of the decoded chunk, which thus covers both the base and the delta.
  std::string checksum{};
  WIRE_FIELDS(found, total_bytes, value_bytes, checksum);
};

template <class Byte>
std::span<Byte> chunk_of(std::span<Byte> bytes, std::int64_t index) {
  const std::int64_t start = std::min(index * kChunkBytes, std::ssize(bytes));
  return bytes.subspan(start, std::min(kChunkBytes, std::ssize(bytes) - start));
}

}  // namespace sluice::stream
