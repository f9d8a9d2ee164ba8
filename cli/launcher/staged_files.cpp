// Implements the listing and copying of the files that a joining host needs, and rewrites the
// config's paths to point at the copies.

#include "cli/launcher/staged_files.h"

#include <fcntl.h>

#include <algorithm>
#include <deque>
#include <fstream>
#include <set>

#include "cli/process/actor_host.h"
#include "runtime/base/errors.h"
#include "runtime/config/config_writer.h"
#include "runtime/wire/serialize.h"

namespace sluice {
namespace {

constexpr std::size_t kMaxFiles = 2000;  // The limit applies to each kind of file.

// The search is breadth-first, because it is cut short in a huge folder such as a user's home.
std::vector<std::string> files_in(std::deque<fs::path> folders, std::string_view suffix = "") {
  constexpr int kMaxEntries = 50'000;
  std::set<std::string> files;
  std::error_code unreadable;
  for (int entries = 0; !folders.empty(); folders.pop_front()) {
    for (const fs::directory_entry& entry : fs::directory_iterator(folders.front(), unreadable)) {
      if (++entries > kMaxEntries || files.size() == kMaxFiles) break;
      const std::string name = entry.path().filename();
      if (name.starts_with('.') || name == "site-packages") continue;
      if (entry.is_directory(unreadable)) folders.push_back(entry);
      if (entry.is_regular_file(unreadable) && name.ends_with(suffix)) files.insert(entry.path());
    }
  }
  return {files.begin(), files.end()};
}

// Returns whether this host sees the launcher's own trial folder. A folder that merely has the same
// path would not hold this launch's address.
bool is_shared(const JoinInfo& join_info) {
  std::string address;
  return std::ifstream(TrialFolder(join_info.folder).address()) >> address &&
         address == join_info.address;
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

void list_staged_files(const Config& config, const Inputs& inputs, const TrialFolder& folder,
                       JoinInfo& join_info) {
  join_info.files = files_in({folder.base()});
  join_info.files.insert(join_info.files.end(), {folder.inputs(), folder.live_config()});
  for (std::string& file : join_info.files) file = fs::path(file).lexically_relative(folder.root());
  // A built-in task has no files of the user's. A launcher without an IP address can be joined only
  // from its own machine, where those files are already.
  if (config.task.builtin != BuiltinTask::kNone || inputs.host.access.ip.empty()) return;
  std::set<fs::path> importable{config.task.import_folder};
  for (const auto& [source, text] : inputs.sources)
    importable.insert(fs::path(source).parent_path());
  join_info.code = files_in({importable.begin(), importable.end()}, ".py");
  std::set<std::string> paths;
  for (const DataSources& sources : {config.task.data, config.task.eval_data}) {
    for (const DataSource& source : sources) paths.insert(source.path);
  }
  for (const std::string& data : paths) {
    if (!data.starts_with('/')) continue;  // It is a Hub id.
    const auto files = fs::is_regular_file(data) ? std::vector{data} : files_in({data});
    join_info.data.insert(join_info.data.end(), files.begin(), files.end());
  }
}

StagedTrial stage_files(const JoinInfo& join_info,
                        const std::function<Frame(const std::string&)>& fetch, HostFacts host,
                        const TrialFolder& folder) {
  const bool shared = is_shared(join_info);
  // A copy keeps its absolute path below this folder, so a setting needs only a prefix.
  const std::string mirror = folder.root() / "files";
  const auto copy_unless_here = [&](const std::vector<std::string>& files) {
    if (files.empty() || (shared && std::ranges::all_of(files, is_visible))) return false;
    for (const std::string& file : files) save(mirror + file, fetch(file).span());
    return true;
  };
  // A list that reached the limit may be cut short, so its files must not be copied.
  if (join_info.data.size() >= kMaxFiles &&
      !(shared && std::ranges::all_of(join_info.data, is_visible))) {
    throw UserError(
        "task.data and task.eval_data have {} files or more, so this host must see both them and "
        "the trial's folder",
        kMaxFiles);
  }
  // The launcher keeps the last fetched file in memory, so the large data files are fetched first.
  const bool has_own_data = copy_unless_here(join_info.data);
  const bool has_own_code = copy_unless_here(join_info.code);
  for (const std::string& file : join_info.files) save(folder.root() / file, fetch(file).span());

  Config config = load_config(folder.live_config(), {});
  Inputs inputs = read_inputs(folder);
  for (DataSources* sources : {&config.task.data, &config.task.eval_data}) {
    for (DataSource& source : *sources) {
      if (has_own_data && source.path.starts_with('/')) source.path.insert(0, mirror);
    }
  }
  if (has_own_code) {
    config.task.import_folder.insert(0, mirror);
    for (std::string* function : config.task.functions()) {
      if (function->starts_with('/')) function->insert(0, mirror);
    }
    for (auto& [source, text] : std::exchange(inputs.sources, {}))
      inputs.sources[mirror + source] = text;
  }
  // The model's weights and the trial's folder are not copied. If this host cannot see one of them,
  // it reports the path as `unseen`, and gets no actor that needs those files, such as a learner.
  const std::string& model = inputs.model_folder;
  if (config.model.init == Init::kPretrained && !model.empty() && !is_visible(model)) {
    host.capacity.unseen = model;
  }
  if (!inputs.teacher_folder.empty() && !is_visible(inputs.teacher_folder))
    host.capacity.unseen = inputs.teacher_folder;
  if (!shared) host.capacity.unseen = join_info.folder;
  host.trial_folder = join_info.folder;
  inputs.host = host;
  save(folder.inputs(), to_msgpack(inputs));
  save(folder.live_config(), to_yaml(config.options()));
  fs::create_directory(folder.logs());
  return {std::move(config), std::move(host)};
}

}  // namespace sluice
