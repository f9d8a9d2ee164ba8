#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <span>
#include <vector>

#include "gpu/decode_problem.h"
#include "model/spec/token_batch.h"

namespace sluice {

// The contexts of the sequences that are decoding, kept on the GPU for the decode kernel. A
// sequence keeps its table from one step to the next, and only the entries that differ are sent, so
// a step's upload does not grow with the contexts.
class BlockTables {
 public:
  // It has room for `tables` sequences, each of `width` ranges of at most `block_size` slots.
  BlockTables(std::int64_t tables, std::int64_t width, int block_size, at::Device device);

  // Makes the tables those of `spans`, which have one token each.
  void update(std::span<const Span* const> spans);

  // Attention for the spans of the last update, into their rows of `output`. All four tensors are
  // contiguous.
  void attend(const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values,
              const at::Tensor& output) const;

 private:
  [[nodiscard]] std::vector<int> choose_tables(std::span<const Span* const> spans);

  int block_size_;
  at::Tensor tables_;                         // [tables, width], with a SlotRange in each int64.
  at::Tensor sequences_;                      // [spans, 3] in int32: a DecodeSequence in each row.
  std::vector<std::vector<SlotRange>> sent_;  // What each table holds.
  std::map<int, int> table_ending_at_;        // By the last slot of each of the last spans.
};

}  // namespace sluice
