#pragma once

#include <cstdint>

// The arguments of the GPU's paged decode-attention kernel. A slot is the KV cache position of one
// token.
namespace sluice::gpu {

inline constexpr int kMaxHeadSize = 256;
inline constexpr int kHeadSizeUnit = 8;

inline bool decode_kernel_takes(std::int64_t head_dim) {
  return head_dim <= kMaxHeadSize && head_dim % kHeadSizeUnit == 0;
}

// A range of consecutive slots.
struct alignas(8) SlotRange {
  std::int32_t first;
  std::int32_t count;
};

struct DecodeSequence {
  std::int32_t row;     // The batch row of the sequence's new token.
  std::int32_t table;   // The index of the block table that lists the sequence's context.
  std::int32_t ranges;  // The number of entries of that table that are in use.
};

// Describes attention for sequences of one new token each, which reads keys and values in place
// from the cache.
struct DecodeProblem {
  const void* queries;  // [tokens, heads, head_dim]
  const void* keys;     // [slots, kv_heads, head_dim]
  const void* values;
  void* output;  // Shaped like the queries. Only the sequences' rows are written.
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
