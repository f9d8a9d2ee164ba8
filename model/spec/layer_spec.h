#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <variant>
#include <vector>

// What one decoder layer computes, described without tensors. A layer has two sublayers, each with
// a norm before it and a residual connection around it: a mixer, which moves information between
// tokens, and a feed-forward network.
namespace sluice {

// Llama 3 lowers the low frequencies of the rotary embedding, to reach a longer context.
struct Llama3Scaling {
  double factor = 1;
  double low_frequency_factor = 1;
  double high_frequency_factor = 1;
  double original_context = 1;
  bool operator==(const Llama3Scaling&) const = default;
};

struct RopeSpec {
  double theta = 0;
  std::optional<Llama3Scaling> scaling{};
  bool operator==(const RopeSpec&) const = default;
};

// Causal grouped-query attention.
struct AttentionSpec {
  enum Param : std::uint8_t { kInputNorm, kQkv, kOutput, kQueryNorm, kKeyNorm };

  std::int64_t heads = 0;
  std::int64_t kv_heads = 0;
  std::int64_t head_dim = 0;
  RopeSpec rope{};
  bool qkv_bias = false;
  bool output_bias = false;
  bool qk_norm = false;  // Whether each head's query and key are normalized before the rotation.
  bool operator==(const AttentionSpec&) const = default;
};

// A SwiGLU network.
struct MlpSpec {
  enum Param : std::uint8_t { kInputNorm, kGateUp, kDown };

  std::int64_t intermediate = 0;
  bool bias = false;
};

// RMSNorm.
struct NormSpec {
  double epsilon = 0;
};

struct LayerSpec {
  std::variant<AttentionSpec> mixer;
  std::variant<MlpSpec> ffn;
  NormSpec norm;
};

// A matrix, or the weight of a norm. One matrix may stack the rows of several modules of the
// checkpoint, such as Q, K and V, so that they take one matmul.
struct ParamSpec {
  struct Module {
    const char* name;  // The name in a Hugging Face checkpoint, after the layer's prefix.
    std::int64_t rows;
  };

  std::vector<Module> modules;
  std::int64_t inputs = 0;  // The matrix's input width, or 0 for a norm.
  bool has_bias = false;

  [[nodiscard]] bool is_matrix() const { return inputs > 0; }
};

// Holds one T for each parameter of a layer. A sublayer's `Param` enum indexes that sublayer's
// part.
template <class T>
struct LayerParams {
  std::vector<T> all;
  std::size_t mixer_count = 0;

  [[nodiscard]] std::span<const T> mixer() const { return std::span(all).first(mixer_count); }
  [[nodiscard]] std::span<const T> ffn() const { return std::span(all).subspan(mixer_count); }
};

LayerParams<ParamSpec> params_of(const LayerSpec& layer, std::int64_t hidden);

// The shape of one token's entry in one layer's KV cache.
struct CacheSpec {
  std::int64_t kv_heads = 0;
  std::int64_t head_dim = 0;

  [[nodiscard]] std::int64_t values_per_token() const { return 2 * kv_heads * head_dim; }
};

CacheSpec cache_spec(const LayerSpec& layer);

}  // namespace sluice
