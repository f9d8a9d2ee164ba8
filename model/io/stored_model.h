#pragma once

#include <map>
#include <string>

#include "model/io/safetensors.h"
#include "model/spec/layout.h"

namespace sluice {

// A LoRA adapter on disk, which adds scale * lora_b * lora_a to a matrix.
struct StoredAdapter {
  StoredTensor lora_a;
  StoredTensor lora_b;
  double scale = 1;
};

// The model that `from_pretrained` would load from a folder: its weights, and a PEFT adapter if one
// lies beside them.
struct StoredModel {
  TensorIndex tensors;
  // The adapters, keyed by the name of the matrix that each adapts.
  std::map<std::string, StoredAdapter> adapters;
  std::string fingerprint;  // A hash of the config, the tensors and the adapters.

  [[nodiscard]] bool has_adapter() const { return !adapters.empty(); }
};

// Throws UserError. `known` is the fingerprint that a trial has stored, if any. A fingerprint of 16
// digits ignores adapters and hashes only the start of each tensor, so for such a trial the folder
// is read in that way.
StoredModel read_stored_model(const fs::path& folder, const Layout& layout,
                              const std::string& known);

// What a PEFT adapter's folder says of it. Throws UserError unless it is plain LoRA.
struct AdapterFacts {
  LoraConfig lora;
  std::string base;  // The name of the model that it adapts.
  std::string fingerprint;
};
AdapterFacts read_adapter_facts(const fs::path& folder);

inline constexpr auto kAdapterConfigFile = "adapter_config.json";
bool has_adapter_config(const fs::path& folder);
std::string fingerprint_without_weights(const fs::path& folder);

}  // namespace sluice
