#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>
#include <span>

#include "model/ops/differentiable.h"
#include "model/spec/layer_spec.h"
#include "model/spec/span_links.h"

// The recurrence of a Gated DeltaNet layer. Each value head has a memory S [key_dim, value_dim],
// which starts at zero. For each token in turn:
//
//   q, k, v = split(silu(causal_convolution(qkv)))     k has length 1, and q 1 / sqrt(key_dim).
//   S = exp(log_decay) * S
//   S = S + outer(k, beta * (v - k S))
//   output = q S
//
// Decoding does just that (kernels/delta_step.h). For many tokens, the same result comes from
// matmuls over chunks. With G the running sum of log_decay in a chunk, and D[i, j] =
// exp(G[i] - G[j]) for j <= i and otherwise 0:
//
//   (I + strictly_lower(beta * K K' * D)) U = beta * (V - exp(G) * K S)
//   O = exp(G) * Q S + (Q K' * D) U
//   S = exp(G[last]) * S + (exp(G[last] - G) * K)' U
namespace sluice {

struct DeltaInputs {
  at::Tensor qkv;          // [tokens, channels]. The other members are float32.
  at::Tensor conv_weight;  // [taps, channels]
  at::Tensor log_decay;    // [tokens, value_heads]
  at::Tensor beta;         // [tokens, value_heads]
};

// What a layer remembers of some sequences.
struct RecurrentStates {
  at::Tensor history;  // [states, taps - 1, channels]: the convolution's latest inputs.
  at::Tensor memory;   // [states, value_heads, key_dim, value_dim], in float32.
};

// Returns uninitialized states. `options` are those that the model computes with.
RecurrentStates empty_states(const DeltaNetSpec& spec, std::int64_t count,
                             const at::TensorOptions& options);

// Runs the recurrence by chunks for all of a batch's spans, with or without gradients. Make one for
// a batch, and use it in every layer.
class ChunkedDeltaRule {
 public:
  struct Result {
    at::Tensor output;        // [tokens, value_heads * value_dim]
    RecurrentStates written;  // One state for each of written_slots().
  };

  ChunkedDeltaRule(std::span<const Span> spans, const DeltaNetSpec& spec, at::Device device);

  // `stored` holds the states that the spans' slots refer to. It is not changed, and may be
  // undefined if no span starts from a stored state.
  Result operator()(const DeltaInputs& inputs, const RecurrentStates& stored) const;
  [[nodiscard]] const at::Tensor& written_slots() const { return written_slots_; }

  // An implementation takes the convolution's matrix (see SpanLinks), its weight, log_decay, beta
  // and the memories that are read. It returns the output and the memories that are written.
  using Implementation = std::function<Tensors(const Tensors&)>;

 private:
  ChunkedDeltaRule(const SpanLinks& links, const DeltaNetSpec& spec, at::Device device);

  DeltaNetSpec spec_;
  at::Tensor read_slots_;
  at::Tensor written_slots_;
  at::Tensor history_rows_;
  Implementation implementation_;
};

}  // namespace sluice
