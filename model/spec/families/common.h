#pragma once

#include <cstdint>
#include <optional>

#include "model/spec/families/model_config.h"
#include "model/spec/model_spec.h"

// Readers for the fields that Llama and its relatives spell alike. Each refuses, by name, a value
// that changes the mathematics and that Sluice does not implement. Defaults are those of
// `transformers`, and one that differs between families is an argument.
namespace sluice::families {

// The result has no biases and no norms of its heads. Without a `default_head_dim`, the heads
// divide the hidden size.
AttentionSpec read_attention(const ModelConfig& config, std::optional<int> default_head_dim = {});

MlpSpec read_mlp(const ModelConfig& config);  // The result has no biases.

// A model whose layers all have this attention and this MLP.
ModelSpec read_dense_model(const ModelConfig& config, const AttentionSpec& attention,
                           const MlpSpec& mlp, int default_context);

}  // namespace sluice::families
