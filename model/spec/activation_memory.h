#pragma once

#include "model/spec/model_spec.h"
#include "model/spec/options.h"

// Estimates the bytes of the activations that one layer makes for a batch. The formulas follow
// model/layers/ and the kernels in use, and tests/tensor/memory_test.cpp checks them against
// measured peaks.
namespace sluice {

// A learner's pack, any step of a server, or a step that only decodes.
enum class BatchKind : std::uint8_t { kPack, kStep, kDecodeStep };

// The sizes that determine the memory of one forward pass, each at its largest. A span is
// consecutive tokens of one sequence, and its context is all the tokens that it attends to.
struct BatchShape {
  double tokens = 0;
  double outputs = 0;  // The number of rows that the last layer outputs.
  double spans = 0;
  double longest_context = 0;
  double contexts = 0;  // The total length of the spans' contexts.
  double prefix = 0;    // The tokens of an earlier pass whose keys and values this pass reads.
  double states = 0;    // The recurrent states that the pass produces for later tokens.
  double longest_span = 0;
  BatchKind kind = BatchKind::kPack;
};

// The bytes that a layer, or one of its two sublayers, takes for a batch.
struct Footprint {
  double kept = 0;      // What it keeps for the backward pass.
  double forward = 0;   // Its peak in a pass without gradients.
  double backward = 0;  // The most that its backward pass adds to `kept`.
  // What a learner holds for later tokens, even without gradients: keys and values, or states.
  double cached = 0;
  double indices = 0;  // Its index tensors and RoPE tables, which the layers of one kind share.
};

// `kept` and `forward` include the layer's input. The last layer computes fewer rows.
Footprint layer_footprint(const ModelSpec& model, int layer, const BatchShape& batch,
                          const ModelOptions& options, bool on_gpu);

// Returns the bytes of one sequence's state in one layer, if a value of the model takes so many.
double state_bytes(const DeltaNetSpec& spec, double value_bytes);

}  // namespace sluice
