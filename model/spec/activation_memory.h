#pragma once

#include "model/spec/model_spec.h"
#include "model/spec/options.h"

namespace sluice {

// The sizes of one forward pass that its memory depends on, each at its largest.
struct BatchShape {
  double tokens = 0;
  double outputs = 0;  // The rows that the last layer gives.
  double spans = 0;
  double longest_context = 0;
  double contexts = 0;  // The sum of the spans' contexts.
  double prefix = 0;    // Tokens of an earlier pass, whose keys and values this one reads.
};

// The bytes of the tensors that one layer makes for a batch. The formulas follow model/layers/
// and the attention that it is given, and tests/tensor/memory_test.cpp holds them to measured
// peaks.
class ActivationMemory {
 public:
  ActivationMemory(const LayerSpec& layer, std::int64_t hidden, const ModelOptions& options,
                   bool on_gpu);

  // Indices and rotations, which last as long as the pass.
  [[nodiscard]] double inputs(const BatchShape& batch) const;
  // The most that one layer holds at a time without gradients, with its input.
  [[nodiscard]] double forward(const BatchShape& batch) const;
  // What a layer keeps for going backward, with its input. The last keeps less.
  [[nodiscard]] double kept(const BatchShape& batch, bool is_last) const;
  // The most that going backward through a layer adds to what the layer has kept.
  [[nodiscard]] double backward(const BatchShape& batch) const;

  // One token's hidden state, and its key and value in one layer.
  [[nodiscard]] double hidden() const { return hidden_ * value_; }
  [[nodiscard]] double key_and_value() const { return 2 * keys_ * value_; }
  [[nodiscard]] double value() const { return value_; }

 private:
  ActivationMemory(const AttentionSpec& attention, const MlpSpec& mlp, std::int64_t hidden,
                   const ModelOptions& options, bool on_gpu);

  [[nodiscard]] double attention_half(const BatchShape& batch) const;
  [[nodiscard]] double mlp_half(double rows) const;
  [[nodiscard]] double gathered(const BatchShape& batch) const;
  [[nodiscard]] double scores(const BatchShape& batch) const;
  [[nodiscard]] double attention_forward(const BatchShape& batch) const;
  [[nodiscard]] double attention_backward(const BatchShape& batch) const;

  // These count values, for one token.
  double hidden_;
  double inner_;
  double heads_;
  double head_dim_;
  double queries_;
  double keys_;
  double normed_heads_;
  double lora_rank_;

  double value_;           // Bytes in the computing type.
  double matmul_tensors_;  // How many tensors of a product's size its bias or its adapter makes.
  bool is_flash_;
  bool is_plain_;  // If attention is neither, it is the CPU's, which copies nothing.
};

}  // namespace sluice
