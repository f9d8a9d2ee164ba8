#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <span>
#include <vector>

#include "generation/engine/input_buffer.h"
#include "model/ops/delta_rule.h"
#include "model/spec/model_spec.h"

namespace sluice {

// Owns a generation server's recurrent states for the Gated DeltaNet layers, and runs those layers'
// recurrence from them. A slot holds the state of one prompt or one sample. A sequence with one new
// token takes a step in place, and a longer span of tokens goes by chunks. For batch invariance,
// every span goes step by step.
class RecurrentCache {
 public:
  RecurrentCache(const DeltaNetSpec& spec, int layers, int slots, const at::TensorOptions& options);

  // Call this once for each batch, before its layers. No span may start from a slot that another
  // span of the batch writes.
  void begin(std::span<const Span> spans);

  // Advances that layer's states over the batch, and returns the recurrence's output. `layer`
  // counts only the DeltaNet layers.
  at::Tensor operator()(int layer, const DeltaInputs& inputs) const;

  // Returns a state for the sequences that pad a batch on a GPU. No real sequence has its slot.
  [[nodiscard]] StateSlots padding() const { return {spare_slot_, spare_slot_}; }

 private:
  void plan_steps(std::span<const Span> spans);
  // Takes one step for each of `sequences`, and writes their rows of `output`.
  void decode(const at::Tensor& sequences, const RecurrentStates& states, const DeltaInputs& inputs,
              const at::Tensor& output) const;
  [[nodiscard]] static at::Tensor prefill(const ChunkedDeltaRule& rule,
                                          const RecurrentStates& states, const DeltaInputs& inputs);

  DeltaNetSpec spec_;
  int spare_slot_;
  std::vector<RecurrentStates> layers_;
  InputBuffer<std::int32_t> decode_buffer_;

  // The remaining members describe the current batch.
  Tensors steps_;  // Each is [sequences, 3] in int32, with a DecodedState in each row.
  std::optional<ChunkedDeltaRule> others_;  // This covers the spans that are not in `steps_`.
  at::Tensor other_rows_;                   // The batch rows of those spans.
};

}  // namespace sluice
