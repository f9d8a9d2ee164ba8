#pragma once

#include <cstdint>

namespace sluice::gpu {

inline constexpr int kMaxHeadSize = 128;
inline constexpr int kHeadSizeUnit = 8;

inline bool decode_kernel_takes(std::int64_t head_dim) {
  return head_dim <= kMaxHeadSize && head_dim % kHeadSizeUnit == 0;
}

// Consecutive slots of keys and values.
struct alignas(8) SlotRange {
  std::int32_t first;
  std::int32_t count;
};

struct DecodeSequence {
  std::int32_t row;     // Of its token, in the batch.
  std::int32_t table;   // Which block table lists its context.
  std::int32_t ranges;  // How many entries of that table are in use.
};

// Attention for sequences of one new token each, over keys and values where they lie in the cache.
struct DecodeProblem {
  const void* queries;  // [tokens, heads, head_dim]
  const void* keys;     // [slots, kv_heads, head_dim]
  const void* values;
  void* output;                     // Like the queries. Only the sequences' rows are written.
  const DecodeSequence* sequences;  // [count]
  const SlotRange* tables;          // [tables, table_width]. Any block may be partly filled.
  int count;
  int table_width;
  int block_size;
  int heads;
  int kv_heads;
  int head_dim;
};

}  // namespace sluice::gpu
