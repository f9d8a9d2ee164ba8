#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "model/spec/layer_spec.h"

// Lists the parameters of a decoder layer, with their shapes and their names in a checkpoint.
namespace sluice {

// The values that a parameter starts with under `model.init: random`.
enum class Initializer : std::uint8_t { kNormal, kZeros, kOnes, kLogUniform };

// One parameter. It may stack the rows of several tensors of the checkpoint, such as Q, K and V, so
// that they take one matmul.
struct ParamSpec {
  enum Kind : std::uint8_t {
    kAbsent,   // This layer lacks the parameter.
    kLinear,   // A matrix, each of whose parts gets a LoRA adapter.
    kGating,   // A matrix that weighs experts. LoRA leaves it alone.
    kExperts,  // The matrices of all experts, one below the other, with one adapter each.
    kSmall,    // Any other tensor, such as a norm's weight. It has no weight decay.
  };
  struct Part {
    // The name in a Hugging Face checkpoint, after the layer's prefix and without ".weight".
    std::string module;
    std::int64_t rows;
    // If the tensor itself fuses several, such as Q, K and V, these are the rows of each.
    std::vector<std::int64_t> sections{};
  };

  Kind kind = kAbsent;
  std::vector<Part> parts{};
  std::vector<std::int64_t> row{};  // The shape of one row, which in a matrix is its input width.
  bool has_bias = false;
  Initializer initializer = Initializer::kNormal;
  const char* suffix = ".weight";  // What follows a part's module in the tensor's name.
  std::int64_t experts = 0;        // These two members are set only for kExperts.
  const char* peft_module = "";    // The module under which PEFT stores the experts' adapters.
};

// Holds one T for each parameter of a layer. A sublayer's `Param` enum indexes that sublayer's
// part, and LayerSpec::Norm indexes the norms around the sublayers.
template <class T>
struct LayerParams {
  static constexpr std::size_t kNorms = 4;

  std::vector<T> all;  // The norms, then the mixer's parameters, and then the network's.
  std::size_t ffn_start = 0;

  [[nodiscard]] std::span<const T> norms() const { return between(0, kNorms); }
  [[nodiscard]] std::span<const T> mixer() const { return between(kNorms, ffn_start); }
  [[nodiscard]] std::span<const T> ffn() const { return between(ffn_start, all.size()); }

 private:
  [[nodiscard]] std::span<const T> between(std::size_t begin, std::size_t end) const {
    return all.empty() ? std::span<const T>() : std::span(all).subspan(begin, end - begin);
  }
};

LayerParams<ParamSpec> params_of(const LayerSpec& layer, std::int64_t hidden);

// Returns the name by which model.lora_targets chooses a module, such as "q_proj". All matrices of
// all experts go by "experts".
std::string target_name(const std::string& module);

inline Initializer initializer_of(const NormSpec& norm) {
  return norm.zero_centered ? Initializer::kZeros : Initializer::kOnes;
}

}  // namespace sluice
