// Implements temporary folders that are locked while in use, so that a later process can remove
// those that a killed process left behind.

#include "cli/trials/scratch.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cstdlib>
#include <system_error>

#include "runtime/base/errors.h"
#include "runtime/os/text.h"

namespace sluice {
namespace {

constexpr auto kPrefix = "sluice-agent-";
// The file gets this name only once it is locked, so that a new folder never looks abandoned.
constexpr auto kLock = "lock";
constexpr auto kElsewhere = "TMPDIR, or an agent's --folder, chooses another place";

fs::path new_folder_in(const fs::path& parent) {
  std::string path = in_utf8(parent) / (std::string(kPrefix) + "XXXXXX");
  if (::mkdtemp(path.data()) != nullptr) return path;
  throw UserError("cannot make a folder in {}. {}", parent.string(), kElsewhere);
}

void remove_abandoned(const fs::path& parent) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(parent, ignored)) {
    if (!entry.path().filename().native().starts_with(kPrefix)) continue;
    const int lock = ::open((entry.path() / kLock).c_str(), O_RDWR | O_CLOEXEC);
    if (lock >= 0 && File::adopt(lock, kLock).try_lock(LOCK_EX)) fs::remove_all(entry, ignored);
  }
}

}  // namespace

Scratch::Scratch(const fs::path& parent)
    : path_(new_folder_in(parent)), lock_(path_ / "unlocked", O_RDWR | O_CREAT) {
  try {
    if (lock_.try_lock(LOCK_EX)) fs::rename(path_ / "unlocked", path_ / kLock);
  } catch (const std::system_error& error) {
    clear();
    throw UserError("{}. {}", error.what(), kElsewhere);
  }
  remove_abandoned(parent);
}

void Scratch::clear() const {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace sluice
