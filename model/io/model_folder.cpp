#include "model/io/model_folder.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "runtime/os/json_file.h"

namespace sluice {
namespace {

constexpr auto kShardIndexFile = "model.safetensors.index.json";
constexpr auto kEmbedding = "model.embed_tokens.weight";
constexpr auto kHead = "lm_head.weight";

std::string how_to_get_weights(const fs::path& folder) {
  constexpr auto kConversion = "AutoModelForCausalLM.from_pretrained(OLD).save_pretrained(NEW)";
  if (fs::exists(folder / "pytorch_model.bin") ||
      fs::exists(folder / "pytorch_model.bin.index.json")) {
    return fmt::format(
        "Its weights are in pytorch_model.bin, which Sluice does not read. Convert them with {}, "
        "and save the tokenizer there too",
        kConversion);
  }
  return fmt::format(
      "{} writes it, also from a hub model that has only pytorch_model.bin. To start from random "
      "weights, set model.init=random",
      kConversion);
}

std::set<fs::path> weight_files(const fs::path& folder) {
  if (fs::is_regular_file(folder)) return {folder};
  if (fs::exists(folder / kWeightsFile)) return {folder / kWeightsFile};
  const fs::path index = folder / kShardIndexFile;
  if (!fs::exists(index)) {
    throw UserError("{} has no {}. {}", folder.string(), kWeightsFile, how_to_get_weights(folder));
  }
  std::set<fs::path> files;
  for (const auto& shard : read_object(index).value("weight_map", nlohmann::json())) {
    if (!shard.is_string()) throw UserError("{}: weight_map must name files", index.string());
    files.insert(folder / shard.get<std::string>());
  }
  return files;
}

bool same_values(const StoredTensor& left, const StoredTensor& right) {
  if (left.type != right.type || left.shape != right.shape) return false;
  std::string left_bytes(left.bytes, '\0');
  std::string right_bytes(right.bytes, '\0');
  left.read(left_bytes);
  right.read(right_bytes);
  return left_bytes == right_bytes;
}

// Recognizes the tensors that some checkpoints hold besides the parameters.
bool is_redundant(const std::string& name, const StoredTensor& tensor, const TensorIndex& used) {
  if (name != kHead) return name.ends_with("rotary_emb.inv_freq");
  if (same_values(tensor, used.at(kEmbedding))) return true;
  throw UserError("{}: lm_head.weight is not the embedding, but tie_word_embeddings is true",
                  tensor.file.string());
}

}  // namespace

TensorIndex index_model(const fs::path& folder, const Layout& layout) {
  TensorIndex found;
  for (const fs::path& file : weight_files(folder)) found.merge(index_safetensors(file));
  const bool is_tied = std::ranges::count(layout.tensors, kHead, &Layout::Named::name) == 0;
  if (is_tied && found.contains(kHead) && !found.contains(kEmbedding))
    found[kEmbedding] = found.extract(kHead).mapped();
  TensorIndex used;
  for (const auto& [name, region] : layout.tensors) {
    auto entry = found.extract(name);
    if (!entry) throw UserError("{}: the weights lack {}", folder.string(), name);
    if (entry.mapped().shape != region.shape) {
      throw UserError("{}: {} has the shape [{}], but config.json implies [{}]", folder.string(),
                      name, fmt::join(entry.mapped().shape, ", "), fmt::join(region.shape, ", "));
    }
    used.insert(std::move(entry));
  }
  for (const auto& [name, tensor] : found) {
    if (is_redundant(name, tensor, used)) continue;
    throw UserError("{}: config.json has no place for {:.100}", tensor.file.string(), name);
  }
  return used;
}

}  // namespace sluice
