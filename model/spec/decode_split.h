#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/spec/layer_spec.h"
#include "model/spec/token_batch.h"

namespace sluice {

// Splits a decode step's attention into the tasks of the GPU's kernel (see gpu/decode_problem.h).
// The chunks are of about equal length, and numerous enough to fill a GPU however few the sequences
// are. Neighbouring sequences that begin with the same blocks, as a group's samples do, share the
// tasks for those blocks.
class DecodeSplit {
 public:
  DecodeSplit(const AttentionSpec& attention, std::int64_t table_width, int block_size);

  // These two bounds depend only on the number of sequences, so a graph can be captured with them.
  [[nodiscard]] std::int64_t most_partials(std::int64_t sequences) const;
  [[nodiscard]] std::int64_t most_tasks(std::int64_t sequences) const;

  struct Work {
    std::vector<gpu::DecodeSequence> sequences;
    std::vector<gpu::DecodeTask> tasks;  // Empty tasks pad this list to `most_tasks`.
  };
  // Each span is one token, and `tables` has the index of each span's block table.
  [[nodiscard]] Work operator()(std::span<const Span* const> spans,
                                std::span<const int> tables) const;

 private:
  int sharers_;        // The query heads of one KV head.
  int wanted_chunks_;  // This many chunks fill a GPU.
  int least_ranges_;   // A chunk of fewer blocks would not be worth its partial result.
  std::int64_t table_width_;
};

}  // namespace sluice
