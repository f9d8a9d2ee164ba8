#pragma once

#include <string_view>
#include <vector>

#include "model/spec/model_spec.h"
#include "runtime/os/files.h"

// The registry of model families, such as Llama and Qwen3. A family turns a config.json into a
// ModelSpec.
namespace sluice {

// Returns the values of `model_type` that Sluice implements.
std::vector<std::string_view> model_types();

// Reads a model's config.json, and the end tokens in its generation_config.json. Throws UserError,
// by name, for a family or a field that is not implemented.
ModelSpec read_model_spec(const fs::path& folder);

}  // namespace sluice
