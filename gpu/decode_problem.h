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

// The kernel splits each context into chunks, as in Flash-Decoding. Attention over one chunk is a
// partial result, and a second kernel merges each sequence's partial results by their log-sum-exp.
struct DecodeSequence {
  std::int32_t row;  // The batch row of the sequence's new token.
  std::int32_t first_partial;
  std::int32_t partials;
};

inline constexpr int kTaskQueries = 16;  // This is the height of a tensor core's tile.

// One warp's work for each KV head: attention of a few queries over one chunk. The queries of a KV
// head are numbered through all sequences, so those of a task may belong to several sequences that
// begin with the same prompt.
struct DecodeTask {
  std::int32_t first_query;
  std::int32_t queries;      // At most kTaskQueries. The first task with none ends the list.
  std::int32_t table;        // The block table that lists the chunk.
  std::int32_t first_range;  // The chunk's entries in that table.
  std::int32_t ranges;
  std::int32_t partial;  // Which of each sequence's partial results this is.
};

// Describes attention for sequences of one new token each, which reads keys and values in place
// from the cache.
struct DecodeProblem {
  const void* queries;  // [tokens, heads, head_dim]
  const void* keys;     // [slots, kv_heads, head_dim]
  const void* values;
  void* output;       // Shaped like the queries. Only the sequences' rows are written.
  float* partials;    // [partial results, heads, head_dim]
  float* logsumexps;  // [partial results, heads]
  const DecodeSequence* sequences;
  const DecodeTask* tasks;
  const SlotRange* tables;  // [tables, table_width]. Any block may be partly filled.
  int sequence_count;
  int task_count;
  int table_width;
  int block_size;
  int heads;
  int kv_heads;
  int head_dim;
};

}  // namespace sluice::gpu
