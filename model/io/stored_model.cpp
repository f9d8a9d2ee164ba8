#include "model/io/stored_model.h"

#include <fcntl.h>

#include <algorithm>
#include <cmath>

#include "model/io/model_folder.h"
#include "runtime/base/checksum.h"
#include "runtime/os/json_file.h"

namespace sluice {
namespace {

// Returns the factor that multiplies lora_b * lora_a.
double read_adapter_scale(const fs::path& file) try {
  const nlohmann::json config = read_object(file);
  const auto refuse = [&](const char* key) {
    throw UserError(
        "{}: Sluice merges only plain LoRA adapters, and this has {}: {:.60}. Merge it with PEFT's "
        "merge_and_unload, or move it away",
        file.string(), key, config.at(key).dump());
  };
  if (config.at("peft_type") != "LORA") refuse("peft_type");
  for (const char* key : {"use_dora", "use_qalora", "fan_in_fan_out", "rank_pattern",
                          "alpha_pattern", "layer_replication", "alora_invocation_tokens"}) {
    if (config.contains(key) && !config[key].empty() && config[key] != false) refuse(key);
  }
  // These initialisations change the base weights as they load.
  if (const nlohmann::json start = config.value("init_lora_weights", nlohmann::json(true));
      start.is_string() && start != "gaussian" && start != "eva" && start != "orthogonal") {
    refuse("init_lora_weights");
  }
  const double rank = config.at("r");
  return config.at("lora_alpha").get<double>() /
         (config.value("use_rslora", false) ? std::sqrt(rank) : rank);
} catch (const nlohmann::json::exception& error) {
  throw UserError("{} is not the config of a PEFT adapter: {:.200}", file.string(), error.what());
}

std::map<std::string, StoredAdapter> read_adapters(const fs::path& folder,
                                                   const TensorIndex& tensors,
                                                   const TensorNames& names) {
  if (!has_adapter_config(folder)) return {};
  const double scale = read_adapter_scale(folder / kAdapterConfigFile);
  const fs::path file = folder / kAdapterFile;
  TensorIndex found = index_safetensors(file);
  std::map<std::string, StoredAdapter> adapters;
  for (const auto& [name, tensor] : tensors) {
    const auto [lora_a, lora_b] = adapter_names(name, names);
    if (tensor.shape.size() != 2 || !found.contains(lora_a) || !found.contains(lora_b)) continue;
    const StoredAdapter adapter{found.extract(lora_a).mapped(), found.extract(lora_b).mapped(),
                                scale};
    const std::int64_t rank = adapter.lora_a.shape.empty() ? 0 : adapter.lora_a.shape[0];
    if (adapter.lora_a.shape != Shape{rank, tensor.shape[1]} ||
        adapter.lora_b.shape != Shape{tensor.shape[0], rank})
      throw UserError("{}: {} does not have the shape of this model's matrix", file.string(),
                      lora_a);
    adapters[name] = adapter;
    // Sluice's own export of a multimodal model has each adapter under its text-only name too.
    for (const std::string& copy : adapter_names(name, {.body = names.body})) found.erase(copy);
  }
  if (found.empty()) return adapters;
  throw UserError("{}: Sluice cannot merge {:.100}. Merge it with PEFT's merge_and_unload",
                  file.string(), found.begin()->first);
}

void hash_tensor(const StoredTensor& tensor, std::int64_t most_bytes, Checksum& checksum) {
  constexpr std::int64_t kPiece = 1 << 20;
  const File file(tensor.file, O_RDONLY);
  const std::int64_t end = std::min(tensor.bytes, most_bytes);
  std::string piece;
  for (std::int64_t done = 0; done < end; done += kPiece) {
    piece.resize(std::min(kPiece, end - done));
    file.read_at(tensor.offset + done, piece);
    checksum.add(piece);
  }
}

Checksum checksum_of_config(const fs::path& folder) {
  return Checksum().add(read_object(folder / "config.json").dump());
}

}  // namespace

StoredModel read_stored_model(const fs::path& folder, const Layout& layout,
                              const std::string& known) {
  constexpr std::int64_t kSampledBytes = 4096;
  const bool is_sampled = known.size() == Checksum().text().size();
  StoredModel model{index_model(folder, layout), {}, is_sampled ? "" : "whole-"};
  if (!is_sampled) model.adapters = read_adapters(folder, model.tensors, layout.names);
  Checksum checksum = checksum_of_config(folder);
  for (const auto& [name, tensor] : model.tensors)
    hash_tensor(tensor, is_sampled ? kSampledBytes : INT64_MAX, checksum);
  for (const auto& [name, adapter] : model.adapters) {
    checksum.add(fmt::format("{} {}", name, adapter.scale));
    for (const StoredTensor& part : {adapter.lora_a, adapter.lora_b})
      hash_tensor(part, INT64_MAX, checksum);
  }
  model.fingerprint += checksum.text();
  return model;
}

AdapterFacts read_adapter_facts(const fs::path& folder) {
  const fs::path file = folder / kAdapterConfigFile;
  const double scale = read_adapter_scale(file);
  const nlohmann::json config = read_object(file);
  const nlohmann::json base = config.value("base_model_name_or_path", nlohmann::json());
  const int rank = config.at("r");
  AdapterFacts facts{
      {rank,
       config.value("use_rslora", false) ? scale * rank : config.at("lora_alpha").get<double>()},
      base.is_string() ? base.get<std::string>() : "",
      ""};
  Checksum checksum;
  for (const auto& [name, tensor] : index_safetensors(folder / kAdapterFile)) {
    if (name.find(".lora_") == std::string::npos)
      throw UserError("{}: {:.100} is not LoRA. Merge the adapter with PEFT's merge_and_unload",
                      (folder / kAdapterFile).string(), name);
    facts.lora.targets.insert(target_name(name.substr(0, name.rfind(".lora_"))));
    hash_tensor(tensor, INT64_MAX, checksum);
  }
  facts.fingerprint = checksum.text();
  return facts;
}

bool has_adapter_config(const fs::path& folder) { return fs::exists(folder / kAdapterConfigFile); }

std::string fingerprint_without_weights(const fs::path& folder) {
  return checksum_of_config(folder).text();
}

}  // namespace sluice
