#include "tests/sim/disk.h"

#include <algorithm>
#include <system_error>

namespace sluice::sim {
namespace {

[[noreturn]] void fail(std::errc code, const fs::path& path) {
  throw std::system_error(std::make_error_code(code), path);
}

}  // namespace

void SimDisk::Change::apply(Entries& entries) const {
  entries.erase(removed);
  if (node) entries[added] = node;
}

std::vector<std::string> SimDisk::list(const fs::path& folder) const {
  std::vector<std::string> names;
  for (const auto& [name, node] : at(folder).entries) names.push_back(name);
  return names;
}

void SimDisk::read(const fs::path& file, const Reader& reader) const {
  const std::span<const char> bytes = at(file).bytes;
  reader(bytes.first(bytes.size() / 2));
  reader(bytes.subspan(bytes.size() / 2));
}

void SimDisk::make_folder(const fs::path& folder) {
  if (exists(folder)) return;
  check_room(folder);
  change(folder.parent_path(), {"", folder.filename(), std::make_shared<Node>()});
}

void SimDisk::append(const fs::path& file, std::span<const char> bytes) {
  make_folder(file);  // A Node serves as either a folder or a file.
  if (!bytes.empty()) check_room(file);
  const std::size_t torn = fuse_ == 0 ? rng_.below(bytes.size() + 1) : bytes.size();
  at(file).bytes.append(bytes.begin(), bytes.begin() + torn);
  burn_fuse();
}

void SimDisk::truncate(const fs::path& file, std::int64_t size) {
  burn_fuse();
  at(file).bytes.resize(size);
}

void SimDisk::rename(const fs::path& from, const fs::path& to) {
  if (exists(to) && !at(to).entries.empty()) fail(std::errc::directory_not_empty, to);
  news_ |= !at(from).entries.empty();
  change(from.parent_path(), {from.filename(), to.filename(), find(from)});
}

void SimDisk::remove(const fs::path& path) {
  if (!exists(path)) return;
  for (const std::string& name : list(path)) remove(path / name);
  change(path.parent_path(), {path.filename()});
}

void SimDisk::sync(const fs::path& path) {
  burn_fuse();
  Node& node = at(path);
  node.synced_bytes = node.bytes;
  node.synced_entries = node.entries;
  node.changes.clear();
}

void SimDisk::cut_power() {
  lose_unsynced(*root_);
  news_ = true;
}

void SimDisk::spoil(const fs::path& file) {
  Node& node = at(file);
  if (node.unspoiled) return;
  node.unspoiled = node.bytes;
  const int place = rng_.below(std::max<std::size_t>(node.bytes.size() - 1, 1));
  if (rng_.chance(0.5)) {
    node.bytes.resize(place);
  } else {
    node.bytes[place] ^= 1;
  }
  node.synced_bytes = node.bytes;
  spoiled_.push_back(find(file));
}

bool SimDisk::has_spoiled(const fs::path& folder) const {
  return std::ranges::any_of(at(folder).entries,
                             [](const auto& entry) { return entry.second->unspoiled.has_value(); });
}

void SimDisk::repair() {
  for (const auto& node : std::exchange(spoiled_, {})) {
    node->synced_bytes = node->bytes = std::exchange(node->unspoiled, {}).value_or("");
  }
}

std::shared_ptr<SimDisk::Node> SimDisk::find(const fs::path& path) const {
  const std::shared_ptr<Node>* node = &root_;
  for (const fs::path& name : path) {
    if (name.has_root_directory()) continue;
    const auto entry = (*node)->entries.find(name.native());
    if (entry == (*node)->entries.end()) return nullptr;
    node = &entry->second;
  }
  return *node;
}

SimDisk::Node& SimDisk::at(const fs::path& path) const {
  const auto node = find(path);
  if (!node) fail(std::errc::no_such_file_or_directory, path);
  return *node;
}

void SimDisk::change(const fs::path& folder, const Change& change) {
  burn_fuse();
  Node& node = at(folder);
  change.apply(node.entries);
  node.changes.push_back(change);
}

void SimDisk::burn_fuse() {
  if (!fuse_ || (*fuse_)-- > 0) return;
  fuse_.reset();
  throw Crash();
}

void SimDisk::check_room(const fs::path& path) const {
  if (full_) fail(std::errc::no_space_on_device, path);
}

void SimDisk::lose_unsynced(Node& node) {
  if (node.bytes != node.synced_bytes) {
    const auto kept = std::ranges::mismatch(node.bytes, node.synced_bytes).in1 - node.bytes.begin();
    const std::size_t size = node.bytes.size();
    node.bytes.resize(kept + rng_.below(size - kept + 1));
    if (rng_.chance(0.3)) node.bytes.resize(size, '\0');
    if (rng_.chance(0.3)) node.bytes = node.synced_bytes;
    node.synced_bytes = node.bytes;
  }
  for (const Change& change : std::exchange(node.changes, {})) {
    if (rng_.chance(0.5)) change.apply(node.synced_entries);
  }
  node.entries = node.synced_entries;
  for (const auto& [name, child] : node.entries) lose_unsynced(*child);
}

}  // namespace sluice::sim
