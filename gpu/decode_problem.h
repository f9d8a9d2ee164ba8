#pragma once

#include <cstdint>

namespace sluice::gpu {

inline constexpr int kMaxHeadSize = 128;
inline constexpr int kHeadSizeUnit = 8;

inline bool decode_kernel_takes(std::int64_t head_size) {
  return head_size <= kMaxHeadSize && head_size % kHeadSizeUnit == 0;
}

// Attention for sequences of one new token each, over keys and values where they lie in the cache.
struct DecodeProblem {
  const void* queries;  // [tokens, heads, head_size]
  const void* keys;     // [slots, kv_heads, head_size]
  const void* values;
  void* output;                // Like the queries. Only the sequences' rows are written.
  const std::int64_t* rows;    // [sequences]: each one's token.
  const std::int32_t* bounds;  // [sequences + 1]: where each one's context begins in `slots`.
  const std::int64_t* slots;
  int sequences;
  int heads;
  int kv_heads;
  int head_size;
};

}  // namespace sluice::gpu
