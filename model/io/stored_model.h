#pragma once

#include <map>
#include <string>

#include "model/io/safetensors.h"
#include "model/spec/layout.h"

namespace sluice {

// Adds scale * up * down to a matrix.
struct StoredAdapter {
  StoredTensor lora_a;
  StoredTensor lora_b;
  double scale = 1;
};

// The model that `from_pretrained` would make of a folder: its weights, and a PEFT adapter if one
// lies beside them.
struct StoredModel {
  TensorIndex tensors;
  std::map<std::string, StoredAdapter> adapters;  // By the name of the matrix that each adapts.
  std::string fingerprint;                        // Of the config and all of those bytes.

  [[nodiscard]] bool has_adapter() const { return !adapters.empty(); }
};

// Throws UserError. `known` is the fingerprint that a trial has stored, if any. A trial that has
// one of 16 digits began without any adapter and hashed only the start of each tensor, and so the
// folder is read in that way for it.
StoredModel read_stored_model(const fs::path& folder, const Layout& layout,
                              const std::string& known);

bool has_adapter_config(const fs::path& folder);
std::string fingerprint_without_weights(const fs::path& folder);

}  // namespace sluice
