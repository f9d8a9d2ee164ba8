#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

// What one decoder layer computes, described without tensors. A layer has two sublayers, each with
// a residual connection around it: a mixer, which moves information between tokens, and a
// feed-forward network. A sublayer's `Param` enum names its parameters, which layer_params.h lists.
namespace sluice {

// The rotary position embedding. It rotates the first `dims` values of each head, and pairs value i
// with value i + dims / 2.
struct RopeSpec {
  double theta = 0;
  std::int64_t dims = 0;
  // RoPE scaling, which extends the context, divides each pair's frequency by its entry here.
  // Without scaling the list is empty.
  std::vector<float> divisors{};
  double amplitude = 1;  // YaRN and LongRoPE also multiply the rotated values by this factor.
  bool operator==(const RopeSpec&) const = default;
};

// What a norm of the queries and keys covers. The norm comes before the rotation.
enum class QkNorm : std::uint8_t { kNone, kEachHead, kAllHeads };

// Causal grouped-query attention.
struct AttentionSpec {
  enum Param : std::uint8_t { kQkv, kOutput, kQueryNorm, kKeyNorm };

  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t head_dim = 0;
  std::optional<RopeSpec> rope{};
  bool qkv_bias = false;
  bool output_bias = false;
  QkNorm qk_norm = QkNorm::kNone;
  // With a sliding window, a token attends to only this many tokens, itself included.
  std::optional<std::int64_t> window{};
  std::optional<double> score_scale{};  // The default is 1 / sqrt(head_dim).
  // Whether each head's query is followed by a gate, whose sigmoid multiplies the head's result.
  bool output_gate = false;
  bool fused_qkv = false;  // Whether a checkpoint stores Q, K and V as one matrix.
};

// Gated DeltaNet (Yang, Kautz and Hatamizadeh, 2024), a linear attention. In place of a KV cache,
// each sequence has a recurrent state of a fixed size. model/ops/delta_rule.h has the mathematics.
struct DeltaNetSpec {
  enum Param : std::uint8_t { kInput, kOutput, kConv, kLogDecayRate, kStepBias, kOutputNorm };

  std::int64_t key_heads = 0;
  std::int64_t value_heads = 0;  // This is a multiple of `key_heads`.
  std::int64_t key_dim = 0;
  std::int64_t value_dim = 0;
  std::int64_t conv_taps = 0;  // The number of tokens that the causal convolution covers.

  [[nodiscard]] std::int64_t key_size() const { return key_heads * key_dim; }
  [[nodiscard]] std::int64_t value_size() const { return value_heads * value_dim; }
  // The convolution has a channel for each value of the queries, keys and values.
  [[nodiscard]] std::int64_t channels() const { return (2 * key_size()) + value_size(); }
};

enum class Activation : std::uint8_t { kSilu, kGeluTanh };

// A gated feed-forward network: down(activation(gate(x)) * up(x)).
struct MlpSpec {
  enum Param : std::uint8_t { kGateUp, kDown };

  std::int64_t intermediate = 0;
  bool bias = false;
  Activation activation = Activation::kSilu;
  bool fused_gate_up = false;  // Whether a checkpoint stores the gate and up matrices as one.
};

// A mixture of experts. A router chooses `top_k` of the experts, which are SwiGLU networks, for
// each token, and weighs their results by its probabilities.
struct MoeSpec {
  enum Param : std::uint8_t { kRouter, kGateUp, kDown, kSharedGateUp, kSharedDown, kSharedGate };

  std::int64_t experts = 0;
  std::int64_t top_k = 0;
  std::int64_t intermediate = 0;
  bool normalizes = false;  // Whether the chosen experts' weights are rescaled to sum to 1.
  // The width of a further expert that every token uses, behind a sigmoid gate, or 0 for none.
  std::int64_t shared_intermediate = 0;
};

// RMSNorm. A zero-centred norm multiplies by 1 + weight.
struct NormSpec {
  double epsilon = 0;
  bool zero_centered = false;
};

struct LayerSpec {
  enum Norm : std::uint8_t { kMixerInput, kMixerOutput, kFfnInput, kFfnOutput };

  std::variant<AttentionSpec, DeltaNetSpec> mixer;
  std::variant<MlpSpec, MoeSpec> ffn;
  NormSpec norm;
  bool norms_inputs = true;    // Whether a norm comes before each sublayer.
  bool norms_outputs = false;  // Whether a norm comes after each sublayer.
  double residual_scale = 1;   // This multiplies what each sublayer adds to the hidden state.
};

}  // namespace sluice
