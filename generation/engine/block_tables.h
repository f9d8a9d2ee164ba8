#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <span>
#include <vector>

#include "generation/engine/input_buffer.h"
#include "model/spec/decode_split.h"
#include "model/spec/token_batch.h"

namespace sluice {

// The block tables of the sequences that are decoding, kept on the GPU for the decode kernel. A
// table lists the KV cache slots of one sequence. A sequence keeps its table from one step to the
// next, and only changed entries are uploaded, so a step's upload does not grow with the contexts.
class BlockTables {
 public:
  // Allocates room for `tables` sequences, each of `width` ranges of at most `block_size` slots.
  BlockTables(const AttentionSpec& attention, std::int64_t tables, std::int64_t width,
              int block_size, at::Device device);

  // Uploads the contexts of `spans`, and the kernel's tasks for them. Each span must be the single
  // new token of one sequence.
  void update(std::span<const Span* const> spans);

  // Computes attention for the spans of the last update, and writes their rows of `output`. All
  // four tensors must be contiguous.
  void attend(const at::Tensor& queries, const at::Tensor& keys, const at::Tensor& values,
              const at::Tensor& output) const;

 private:
  [[nodiscard]] std::vector<int> choose_tables(std::span<const Span* const> spans);

  int block_size_;
  DecodeSplit split_;
  at::Tensor tables_;  // [tables, width], with a SlotRange in each int64.
  InputBuffer<std::int32_t> sequence_buffer_;
  InputBuffer<std::int32_t> task_buffer_;
  at::Tensor sequences_;  // These two hold the last update's DecodeSplit::Work.
  at::Tensor tasks_;
  std::vector<std::vector<SlotRange>> sent_;  // The host's copy of each table.
  // The tables of the last update, keyed by each one's last slot.
  std::map<int, int> table_ending_at_;
};

}  // namespace sluice
