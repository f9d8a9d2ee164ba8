// Implements `sluice init`, which writes a starter config, data and reward for a new project.

#include <fcntl.h>

#include <map>

#include "actors/config/config.h"
#include "cli/commands/commands.h"
#include "cli/process/console.h"
#include "cli/process/installation.h"
#include "runtime/base/errors.h"
#include "runtime/os/json_file.h"
#include "runtime/os/process.h"

namespace sluice {

ExitStatus init_command(const fs::path& folder, const std::string& example) try {
  if (folder.empty() || (fs::exists(folder) && !fs::is_directory(folder)))
    throw UserError("'{}' is not a folder", folder.string());
  std::map<fs::path, std::string> files{{folder / "config.schema.json", config_schema() + "\n"}};
  // An example is a config beside a folder of its name, and the starter is only a folder.
  const fs::path source = shipped("configs") / (example.empty() ? "starter" : example);
  if (!example.empty())
    files[folder / "config.yaml"] = read_file(source.string() + ".yaml", kMaxJsonBytes);
  for (const fs::directory_entry& file : fs::directory_iterator(source)) {
    if (file.is_regular_file())
      files[folder / example / file.path().filename()] = read_file(file, kMaxJsonBytes);
  }
  for (const auto& [path, text] : files) {
    if (fs::exists(fs::symlink_status(path)))
      throw UserError("{} exists, so nothing was written. Name another folder", path.string());
  }
  fs::create_directories(folder / example);
  for (const auto& [path, text] : files) File(path, O_WRONLY | O_CREAT | O_EXCL).write(text);
  const std::string config = shell_word(folder == "." ? "config.yaml" : folder / "config.yaml");
  print(
      fmt::format("Wrote a config and its files to {0}. Next:\n\n"
                  "  sluice check {1}    # downloads the model, and tries data and reward\n"
                  "  sluice run {1}      # trains, into ./runs",
                  folder.string(), config));
  return ExitStatus::kFinished;
} catch (const std::system_error& error) {
  throw UserError("{}", error.what());
}

}  // namespace sluice
