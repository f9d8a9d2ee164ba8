#pragma once

#include <cstdint>
#include <vector>

#include "model/io/safetensors.h"
#include "runtime/os/files.h"

// The config and tokenizer that go with a model's weights. All that these write is durable.
namespace sluice {

// With weights added, `target` is then a model that `from_pretrained` loads.
void copy_all_but_weights(const fs::path& source, const fs::path& target);

// The type in config.json is the one that `transformers` and inference servers compute in.
bool declares_type(const fs::path& folder);
void declare_type(const fs::path& folder, StoredType type);

// Makes the configs list every token that ends a sample in training, so that others stop there too.
void declare_end_tokens(const fs::path& folder, const std::vector<std::int32_t>& tokens);

}  // namespace sluice
