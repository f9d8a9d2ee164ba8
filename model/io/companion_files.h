#pragma once

#include <cstdint>
#include <vector>

#include "model/io/safetensors.h"
#include "runtime/os/files.h"

// Copies and edits the config and tokenizer files that go with a model's weights. Every write is
// durable.
namespace sluice {

// Once weights are added, `target` is a model that `from_pretrained` loads.
void copy_all_but_weights(const fs::path& source, const fs::path& target);
// Does the same without config.json, which an adapter's folder lacks.
void copy_tokenizer(const fs::path& source, const fs::path& target);

// `transformers` and inference servers compute in the dtype that config.json declares.
bool declares_type(const fs::path& folder);
void declare_type(const fs::path& folder, StoredType type);

// Removes `auto_map` from config.json, since the Python files that it names are not copied.
void forget_remote_code(const fs::path& folder);

// Makes the configs list every token that ends a sample in training, so that other tools stop there
// too.
void declare_end_tokens(const fs::path& folder, const std::vector<std::int32_t>& tokens);

}  // namespace sluice
