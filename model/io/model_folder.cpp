#include "model/io/model_folder.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "runtime/os/json_file.h"

namespace sluice {
namespace {

constexpr auto kShardIndexFile = "model.safetensors.index.json";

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

TensorIndex index_all(const fs::path& folder) {
  TensorIndex found;
  for (const fs::path& file : weight_files(folder)) found.merge(index_safetensors(file));
  return found;
}

bool is_untrained(const std::string& name, const TensorNames& names) {
  return std::ranges::any_of(names.untrained,
                             [&](const std::string& prefix) { return name.starts_with(prefix); });
}

// `transformers` accepts a multimodal model's language model under several prefixes, and its
// versions differ in which one they save. Returns the name with the prefix that `names` has.
std::string published_name(const std::string& name, const TensorNames& names) {
  if (names.untrained.empty()) return name;
  if (name == "lm_head.weight") return names.head + ".weight";
  for (const std::string_view body : {"model.language_model.", "language_model.model.", "model."}) {
    if (name.starts_with(body)) return names.body + name.substr(body.size());
  }
  return name;
}

// A checkpoint may fuse all experts' matrices into gate_up_proj [experts, 2 * width, hidden] and
// down_proj [experts, hidden, width]. Adds each expert's own part of such a tensor to `index`, and
// returns false for any other tensor.
bool add_each_expert(const std::string& name, const StoredTensor& fused, TensorIndex& index) {
  constexpr std::int64_t kMaxExperts = 1 << 16;
  const bool is_gate_up = name.ends_with(".experts.gate_up_proj");
  if (!is_gate_up && !name.ends_with(".experts.down_proj")) return false;
  if (fused.shape.size() != 3 || fused.shape[0] > kMaxExperts || fused.bytes == 0) return false;
  const auto modules = is_gate_up ? std::vector{"gate_proj", "up_proj"} : std::vector{"down_proj"};
  if (fused.shape[1] % std::ssize(modules) != 0) return false;
  StoredTensor part = fused;
  part.shape = {fused.shape[1] / std::ssize(modules), fused.shape[2]};
  part.bytes = element_count(part.shape) * bytes_of(part.type);
  for (std::int64_t expert = 0; expert < fused.shape[0]; ++expert) {
    for (const char* module : modules) {
      index[fmt::format("{}.{}.{}.weight", name.substr(0, name.rfind('.')), expert, module)] = part;
      part.offset += part.bytes;
    }
  }
  return true;
}

// Indexes the language model's tensors, whichever way the checkpoint spells them.
TensorIndex index_language_model(const fs::path& folder, const TensorNames& names) {
  TensorIndex index;
  for (const auto& [stored_name, tensor] : index_all(folder)) {
    if (is_untrained(stored_name, names) || stored_name.ends_with("rotary_emb.inv_freq")) continue;
    const std::string name = published_name(stored_name, names);
    if (!add_each_expert(name, tensor, index)) index[name] = tensor;
  }
  return index;
}

// A tied model may store its one matrix as the embedding, as the head, or as both.
void merge_tied_head(TensorIndex& found, const TensorNames& names) {
  const auto head = found.extract(names.head + ".weight");
  if (!head) return;
  const auto [embedding, is_new] = found.emplace(names.body + "embed_tokens.weight", head.mapped());
  if (is_new || same_values(head.mapped(), embedding->second)) return;
  throw UserError("{}: lm_head.weight is not the embedding, but tie_word_embeddings is true",
                  head.mapped().file.string());
}

}  // namespace

TensorIndex index_model(const fs::path& folder, const Layout& layout) {
  TensorIndex found = index_language_model(folder, layout.names);
  if (layout.head.offset == layout.embedding.offset) merge_tied_head(found, layout.names);
  TensorIndex used;
  for (const Layout::Named& wanted : layout.tensors) {
    auto entry = found.extract(wanted.name);
    if (!entry) throw UserError("{}: the weights lack {}", folder.string(), wanted.name);
    if (entry.mapped().shape != wanted.region.shape) {
      throw UserError("{}: {} has the shape [{}], but config.json implies [{}]", folder.string(),
                      wanted.name, fmt::join(entry.mapped().shape, ", "),
                      fmt::join(wanted.region.shape, ", "));
    }
    used.insert(std::move(entry));
  }
  if (found.empty()) return used;
  throw UserError("{}: config.json has no place for {:.100}", found.begin()->second.file.string(),
                  found.begin()->first);
}

TensorIndex index_untrained(const fs::path& folder, const TensorNames& names) {
  TensorIndex index = index_all(folder);
  std::erase_if(index, [&](const auto& entry) { return !is_untrained(entry.first, names); });
  return index;
}

}  // namespace sluice
