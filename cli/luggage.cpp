#include "cli/luggage.h"

#include <fcntl.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "runtime/config_writer.h"
#include "runtime/serialize.h"

namespace sluice {
namespace {

constexpr std::size_t kMostFiles = 2000;  // Of each kind. A host that misses one will say which.

using Filter = std::function<bool(const fs::directory_entry&)>;

void add_files(const fs::path& folder, const Filter& wanted, std::vector<std::string>& files) {
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, unreadable)) {
    if (files.size() == kMostFiles) return;
    if (entry.path().filename().native().starts_with('.') || !wanted(entry)) continue;
    if (entry.is_regular_file(unreadable)) files.push_back(entry.path());
    if (entry.is_directory(unreadable)) add_files(entry, wanted, files);
  }
}

bool everything(const fs::directory_entry& /*entry*/) { return true; }

std::vector<std::string*> functions_of(TaskOptions& task) {
  std::vector<std::string*> functions{&task.filter};
  for (WeightedReward& reward : task.reward) functions.push_back(&reward.function);
  return functions;
}

// Those that `import` could find from the reward's folder or the config's.
std::vector<std::string> python_files(TaskOptions task, const Inputs& inputs) {
  std::set<fs::path> folders{task.import_folder};
  for (const auto& [source, text] : inputs.sources) folders.insert(fs::path(source).parent_path());
  std::set<std::string> packages;  // These need no __init__.py.
  for (const std::string* function : functions_of(task)) {
    packages.insert(function->substr(0, function->find('.')));
  }
  const Filter is_python = [&](const fs::directory_entry& entry) {
    std::error_code unreadable;
    return entry.path().extension() == ".py" || packages.contains(entry.path().filename()) ||
           fs::exists(entry.path() / "__init__.py", unreadable);
  };
  std::vector<std::string> files;
  for (const fs::path& folder : folders) add_files(folder, is_python, files);
  return files;
}

bool is_shared(const Welcome& welcome) {
  std::string address;
  return std::ifstream(TrialFolder(welcome.folder).address()) >> address &&
         address == welcome.address;
}

bool is_visible(const std::string& path) {
  std::error_code unreadable;
  return fs::exists(path, unreadable);
}

void save(const fs::path& file, std::span<const char> bytes) {
  fs::create_directories(file.parent_path());
  File(file, O_WRONLY | O_CREAT | O_TRUNC).write(bytes);
}

}  // namespace

void list_luggage(const Config& config, const Inputs& inputs, const TrialFolder& folder,
                  Welcome& welcome) {
  add_files(folder.base(), everything, welcome.files);
  welcome.files.insert(welcome.files.end(), {folder.inputs(), folder.live_config()});
  for (std::string& file : welcome.files) file = fs::path(file).lexically_relative(folder.root());
  if (config.task.builtin != BuiltinTask::kNone) return;
  welcome.code = python_files(config.task, inputs);
  if (!config.task.data.starts_with('/')) return;  // It is on the hub.
  if (fs::is_regular_file(config.task.data)) return welcome.data.push_back(config.task.data);
  add_files(config.task.data, everything, welcome.data);
}

Unpacked unpack_luggage(const Welcome& welcome,
                        const std::function<Frame(const std::string&)>& fetch, HostFacts host,
                        const TrialFolder& folder) {
  const bool shared = is_shared(welcome);
  const std::string mirror = folder.root() / "files";
  const auto copy_unless_here = [&](const std::vector<std::string>& files) {
    if (files.empty() || (shared && std::ranges::all_of(files, is_visible))) return false;
    for (const std::string& file : files) save(mirror + file, fetch(file).span());
    return true;
  };
  // The launcher keeps in memory what was fetched last, so the data goes first.
  const bool has_own_data = copy_unless_here(welcome.data);
  const bool has_own_code = copy_unless_here(welcome.code);
  for (const std::string& file : welcome.files) save(folder.root() / file, fetch(file).span());

  Config config = load_config(folder.live_config(), {});
  auto inputs = from_msgpack<Inputs>(File(folder.inputs(), O_RDONLY).read_from(0));
  if (has_own_data) config.task.data.insert(0, mirror);
  if (has_own_code) {
    config.task.import_folder.insert(0, mirror);
    for (std::string* function : functions_of(config.task)) {
      if (function->starts_with('/')) function->insert(0, mirror);
    }
    for (auto& [source, text] : std::exchange(inputs.sources, {}))
      inputs.sources[mirror + source] = text;
  }
  const std::string& model = inputs.model_folder;
  if (config.model.init == Init::kPretrained && !model.empty() && !is_visible(model)) {
    host.capacity.unseen = model;
  }
  if (!shared) host.capacity.unseen = welcome.folder;
  host.trial_folder = welcome.folder;
  inputs.host = host;
  save(folder.inputs(), to_msgpack(inputs));
  save(folder.live_config(), to_yaml(config.options()));
  fs::create_directories(folder.logs());
  return {std::move(config), std::move(host)};
}

}  // namespace sluice
