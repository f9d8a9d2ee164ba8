// Implements the checkpoint folder. The order of syncs and renames keeps a power cut from leaving a
// partial checkpoint under a committed name.

#include "trial/checkpoint_store.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <charconv>
#include <functional>
#include <system_error>

#include "runtime/base/checksum.h"

namespace sluice {
namespace {

constexpr std::string_view kWhole = "step-";
constexpr std::string_view kPartial = "partial-";

}  // namespace

std::vector<Step> CheckpointStore::steps() const {
  std::vector<Step> steps;
  if (!disk_.exists(folder_)) return steps;
  for (const std::string& name : disk_.list(folder_)) {
    if (!name.starts_with(kWhole)) continue;
    Step step;
    std::from_chars(name.data() + kWhole.size(), name.data() + name.size(), step.value);
    if (step.value > 0 && folder_of(step).filename() == name) steps.push_back(step);
  }
  std::ranges::sort(steps, std::greater());
  return steps;
}

Step CheckpointStore::newest() const {
  const std::vector<Step> all = steps();
  return all.empty() ? Step{} : all.front();
}

fs::path CheckpointStore::folder_of(Step step) const {
  return folder_ / fmt::format("{}{}", kWhole, step.value);
}

Checkpoint CheckpointStore::read(Step step, std::int64_t rows) const {
  const fs::path file = folder_of(step) / kManifestFile;
  std::string text;
  read_checked(disk_, folder_of(step), kManifestFile,
               [&](std::span<const char> piece) { text.append(piece.data(), piece.size()); });
  Checkpoint checkpoint = from_manifest(text, rows, file);
  if (checkpoint.step != step) {
    throw Damaged(fmt::format("{} is of step {}", file.string(), checkpoint.step.value));
  }
  return checkpoint;
}

void CheckpointStore::check_tensors(Step step, const std::function<void()>& meanwhile, int rank,
                                    int ranks) const {
  for (int file = rank; file < std::ssize(kTensorFiles); file += ranks) {
    read_checked(disk_, folder_of(step), kTensorFiles[file],
                 [&](std::span<const char> /*piece*/) { meanwhile(); });
  }
}

fs::path CheckpointStore::staging(Recovery recovery) const {
  return folder_ / fmt::format("{}{}", kPartial, recovery.value);
}

void CheckpointStore::commit(const Checkpoint& checkpoint, Recovery recovery, Checksums tensors) {
  const fs::path partial = staging(recovery);
  const std::string manifest = to_manifest(checkpoint);
  disk_.append(partial / kManifestFile, manifest);
  disk_.sync(partial / kManifestFile);
  tensors[kManifestFile] = Checksum().add(manifest).text();
  write_checksums(disk_, partial, tensors);
  disk_.sync(partial);
  disk_.rename(partial, folder_of(checkpoint.step));
  disk_.sync(folder_);
}

// The folder is renamed first, so that a crash cannot leave a half-deleted checkpoint under a
// committed name.
void CheckpointStore::discard(Step step) {
  const fs::path old = folder_ / fmt::format("{}step-{}", kPartial, step.value);
  disk_.remove(old);
  disk_.rename(folder_of(step), old);
  disk_.sync(folder_);
  disk_.remove(old);
}

fs::path CheckpointStore::set_aside(Step step, Recovery recovery) {
  fs::path aside = folder_ / fmt::format("set-aside-step-{}-{}", step.value, recovery.value);
  disk_.rename(folder_of(step), aside);
  disk_.sync(folder_);
  return aside;
}

void CheckpointStore::sweep() {
  try {
    for (const std::string& name : disk_.list(folder_)) {
      if (name.starts_with(kPartial)) disk_.remove(folder_ / name);
    }
  } catch (const std::system_error& error) {  // An earlier learner may still be writing there.
    spdlog::warn("left for the next sweep: {}", error.what());
  }
}

}  // namespace sluice
