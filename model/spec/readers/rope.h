#pragma once

#include <cstdint>
#include <optional>

#include "model/spec/layer_spec.h"
#include "model/spec/readers/model_config.h"

// Reads the rotary embedding from a config.json. Models on the hub have rope_theta and
// rope_scaling, whereas transformers 5 saves rope_parameters, and both spellings are read. RoPE
// scaling may be linear, llama3, yarn or longrope, and any other kind is refused.
namespace sluice::families {

// Reads a rotary embedding of whole heads, and refuses a partial_rotary_factor.
RopeSpec read_rope(const ModelConfig& config, std::int64_t head_dim);

// Reads a rotary embedding of the share of each head that partial_rotary_factor gives.
RopeSpec read_partial_rope(const ModelConfig& config, std::int64_t head_dim);

// For a family whose sliding and full layers rotate differently, returns the config as the layers
// of one type see it. rope_parameters then has an entry for each type, and rope_scaling is for the
// full layers alone.
ModelConfig with_rope_of(const ModelConfig& config, bool is_sliding);

// LongRoPE changes every frequency once a sequence outgrows the original context, which would
// invalidate the cache. Returns that context, which is as far as Sluice goes, or nothing without
// LongRoPE.
std::optional<std::int64_t> long_rope_context(const ModelConfig& config);

}  // namespace sluice::families
