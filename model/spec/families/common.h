#pragma once

#include <cstdint>
#include <optional>

#include "model/spec/families/model_config.h"
#include "model/spec/model_spec.h"

// Readers for the config.json fields that Llama and its relatives spell alike. Each reader refuses,
// by name, a value that changes the mathematics and that Sluice does not implement. Defaults follow
// `transformers`, and a default that differs between families is an argument.
namespace sluice::families {

// The result has no biases and no QK norm. Without a `default_head_dim`, head_dim defaults to the
// hidden size divided by the number of heads.
AttentionSpec read_attention(const ModelConfig& config, std::optional<int> default_head_dim = {});

MlpSpec read_mlp(const ModelConfig& config);  // The result has no biases.

// Reads a model whose layers all have this attention and this MLP.
ModelSpec read_dense_model(const ModelConfig& config, const AttentionSpec& attention,
                           const MlpSpec& mlp, int default_context);

}  // namespace sluice::families
