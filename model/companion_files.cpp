#include "model/companion_files.h"

#include <algorithm>
#include <array>

#include "runtime/disk.h"
#include "runtime/json_file.h"

namespace sluice {
namespace {

bool goes_with_the_weights(const std::string& name) {
  constexpr std::array kStarts{
      "tokenizer",     "special_tokens_map",        "added_tokens",     "vocab", "merges",
      "chat_template", "additional_chat_templates", "generation_config"};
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
  nlohmann::json config = read_object(source / "config.json");
  config["dtype"] = "float32";
  if (config.contains("torch_dtype")) config["torch_dtype"] = "float32";
  real_disk().replace(target / "config.json", config.dump(2) + "\n");
  for (const fs::directory_entry& entry : fs::directory_iterator(source)) {
    const fs::path name = entry.path().filename();
    if (goes_with_the_weights(name)) copy_durably(entry, target / name);
  }
  real_disk().sync(target);
}

}  // namespace sluice
