#include "model/io/companion_files.h"

#include <algorithm>
#include <array>
#include <set>

#include "runtime/os/disk.h"
#include "runtime/os/json_file.h"

namespace sluice {
namespace {

bool goes_with_the_weights(const std::string& name) {
  constexpr std::array kStarts{"tokenizer",
                               "special_tokens_map",
                               "added_tokens",
                               "vocab",
                               "merges",
                               "chat_template",
                               "additional_chat_templates",
                               "generation_config",
                               "preprocessor_config",
                               "video_preprocessor_config",
                               "processor_config"};
  return std::ranges::any_of(kStarts, [&](const char* start) { return name.starts_with(start); });
}

void copy_durably(const fs::path& source, const fs::path& target) {
  if (!fs::is_directory(source)) return real_disk().replace(target, real_disk().read_all(source));
  fs::create_directory(target);
  for (const fs::directory_entry& entry : fs::directory_iterator(source)) {
    copy_durably(entry, target / entry.path().filename());
  }
}

}  // namespace

void copy_all_but_weights(const fs::path& source, const fs::path& target) {
  fs::create_directories(target);
  copy_durably(source / "config.json", target / "config.json");
  copy_tokenizer(source, target);
}

void copy_tokenizer(const fs::path& source, const fs::path& target) {
  for (const fs::directory_entry& entry : fs::directory_iterator(source)) {
    const fs::path name = entry.path().filename();
    if (goes_with_the_weights(name)) copy_durably(entry, target / name);
  }
  real_disk().sync(target);
}

bool declares_type(const fs::path& folder) {
  nlohmann::json config = read_object(folder / "config.json");
  return config["dtype"].is_string() || config["torch_dtype"].is_string();
}

void declare_type(const fs::path& folder, StoredType type) {
  nlohmann::json config = read_object(folder / "config.json");
  const char* name = kDtypeNames.at(static_cast<std::size_t>(type));
  const auto replace_in = [&](nlohmann::json& part) {
    for (const char* key : {"dtype", "torch_dtype"}) {
      if (part.contains(key)) part[key] = name;
    }
  };
  config["dtype"] = name;
  replace_in(config);
  // Each part of a multimodal model may declare a dtype of its own.
  for (const char* part : {"text_config", "vision_config"}) {
    if (config.contains(part)) replace_in(config[part]);
  }
  real_disk().replace(folder / "config.json", config.dump(2) + "\n");
}

void forget_remote_code(const fs::path& folder) {
  nlohmann::json config = read_object(folder / "config.json");
  if (config.erase("auto_map") > 0)
    real_disk().replace(folder / "config.json", config.dump(2) + "\n");
}

void declare_end_tokens(const fs::path& folder, const std::vector<std::int32_t>& tokens) {
  const std::set distinct(tokens.begin(), tokens.end());
  for (const fs::path& file : {folder / "config.json", folder / "generation_config.json"}) {
    if (!fs::exists(file)) continue;
    nlohmann::json config = read_object(file);
    // Iterating over a JSON number yields that number.
    nlohmann::json& listed = config["eos_token_id"];
    if (std::set<std::int32_t>(listed.begin(), listed.end()) == distinct) continue;
    listed = nlohmann::json::array();
    for (const std::int32_t token : tokens) {
      if (std::count(listed.begin(), listed.end(), token) == 0) listed.push_back(token);
    }
    real_disk().replace(file, config.dump(2) + "\n");
  }
}

}  // namespace sluice
