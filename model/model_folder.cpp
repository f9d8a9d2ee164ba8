#include "model/model_folder.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "runtime/checksum.h"
#include "runtime/json_file.h"

namespace sluice {
namespace {

constexpr auto kShardIndexFile = "model.safetensors.index.json";

std::set<fs::path> weight_files(const fs::path& folder) {
  if (fs::is_regular_file(folder)) return {folder};
  if (fs::exists(folder / kWeightsFile)) return {folder / kWeightsFile};
  const fs::path index = folder / kShardIndexFile;
  if (!fs::exists(index)) {
    throw UserError(
        "{} has no {}. Save the model with save_pretrained, or set model.init=random to start "
        "from random weights",
        folder.string(), kWeightsFile);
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

// What some checkpoints hold besides the parameters.
bool is_redundant(const std::string& name, const StoredTensor& tensor, const TensorIndex& used) {
  if (name != "lm_head.weight") return name.ends_with("rotary_emb.inv_freq");
  if (same_values(tensor, used.at("model.embed_tokens.weight"))) return true;
  throw UserError("{}: lm_head.weight is not the embedding, but tie_word_embeddings is true",
                  tensor.file.string());
}

}  // namespace

TensorIndex index_model(const fs::path& folder, const Layout& layout) {
  TensorIndex found;
  for (const fs::path& file : weight_files(folder)) found.merge(index_safetensors(file));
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

std::string model_fingerprint(const fs::path& folder, const TensorIndex& tensors) {
  constexpr std::int64_t kSampleBytes = 4096;
  Checksum checksum;
  checksum.add(read_object(folder / "config.json").dump());
  for (const auto& [name, tensor] : tensors) {
    std::string sample(std::min(tensor.bytes, kSampleBytes), '\0');
    File(tensor.file, O_RDONLY).read_at(tensor.offset, sample);
    checksum.add(sample);
  }
  return checksum.text();
}

}  // namespace sluice
