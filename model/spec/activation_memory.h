#pragma once

#include "model/spec/model_spec.h"
#include "model/spec/options.h"

namespace sluice {

// The sizes that determine the memory of one forward pass, each at its largest. A span is
// consecutive tokens of one sequence, and its context is all the tokens that it attends to.
struct BatchShape {
  double tokens = 0;
  double outputs = 0;  // The number of rows that the last layer outputs.
  double spans = 0;
  double longest_context = 0;
  double contexts = 0;  // The total length of the spans' contexts.
  double prefix = 0;    // The tokens of an earlier pass whose keys and values this pass reads.
};

// Estimates the bytes of the activations that one layer makes for a batch. The formulas follow
// model/layers/ and the attention kernel in use, and tests/tensor/memory_test.cpp checks them
// against measured peaks.
class ActivationMemory {
 public:
  ActivationMemory(const LayerSpec& layer, std::int64_t hidden, const ModelOptions& options,
                   bool on_gpu);

  // Returns the bytes of the indices and RoPE tables, which last as long as the pass.
  [[nodiscard]] double inputs(const BatchShape& batch) const;
  // Returns the peak of one layer without gradients, including its input.
  [[nodiscard]] double forward(const BatchShape& batch) const;
  // Returns what a layer keeps for the backward pass, including its input. The last layer keeps
  // less.
  [[nodiscard]] double kept(const BatchShape& batch, bool is_last) const;
  // Returns the most that a layer's backward pass adds to what the layer has kept.
  [[nodiscard]] double backward(const BatchShape& batch) const;

  // These return the bytes of one token's hidden state, of its key and value in one layer, and of
  // one element.
  [[nodiscard]] double hidden() const { return hidden_ * element_bytes_; }
  [[nodiscard]] double key_and_value() const { return 2 * kv_size_ * element_bytes_; }
  [[nodiscard]] double value() const { return element_bytes_; }

 private:
  ActivationMemory(const AttentionSpec& attention, const MlpSpec& mlp, std::int64_t hidden,
                   const ModelOptions& options, bool on_gpu);

  [[nodiscard]] double attention_saved_bytes(const BatchShape& batch) const;
  [[nodiscard]] double mlp_saved_bytes(double rows) const;
  [[nodiscard]] double gathered(const BatchShape& batch) const;
  [[nodiscard]] double scores(const BatchShape& batch) const;
  [[nodiscard]] double attention_forward(const BatchShape& batch) const;
  [[nodiscard]] double attention_backward(const BatchShape& batch) const;

  // These sizes count the elements of one token.
  double hidden_;
  double intermediate_size_;
  double heads_;
  double head_dim_;
  double q_size_;
  double kv_size_;
  double qk_norm_size_;
  double lora_rank_;

  double element_bytes_;  // The bytes of one element in the compute dtype.
  // The number of output-sized tensors that a matmul makes with its bias or adapter.
  double outputs_per_matmul_;
  bool is_flash_;
  bool is_plain_;  // If neither flag is set, attention uses the CPU kernel, which copies nothing.
};

}  // namespace sluice
