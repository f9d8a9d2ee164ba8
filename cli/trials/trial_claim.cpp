// Implements the file lock that keeps two processes from running the same trial.

#include "cli/trials/trial_claim.h"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <utility>

#include "cli/trials/trial_names.h"
#include "runtime/base/errors.h"
#include "runtime/os/machine.h"
#include "runtime/os/text.h"

namespace sluice {
namespace {

struct flock whole_file() {
  struct flock range{};
  range.l_type = F_WRLCK;
  return range;
}

// The kernel releases the lock when its holder dies, however that happens.
File lock(const TrialFolder& folder) {
  in_utf8(folder.root());
  // The lock is a launch's first file, so a folder that has other files but no lock belongs to the
  // user.
  const auto is_given = [&](const fs::path& path) { return path == folder.given(); };
  if (!std::ranges::all_of(fs::directory_iterator(folder.root()), is_given) &&
      !fs::exists(folder.lock()) && !fs::exists(folder.identity())) {
    throw UserError("{} exists and is not empty. Name a new trial with trial=NAME",
                    folder.root().string());
  }
  File file(folder.lock(), O_RDWR | O_CREAT);
  struct flock range = whole_file();
  if (::fcntl(file.descriptor(), F_OFD_SETLK, &range) != 0) {
    if (errno != EAGAIN && errno != EACCES) throw_errno("lock " + folder.lock().string());
    throw UserError("the trial {} is running already, as {}", folder.root().string(),
                    file.read_from(0));
  }
  fs::remove_all(folder.live());
  fs::resize_file(folder.lock(), 0);
  file.write(fmt::format("process {} on {}", ::getpid(), host_name()));
  fs::create_directory(folder.live());
  return file;
}

}  // namespace

TrialFolder make_trial_folder(const std::string& experiment, const std::string& trial) {
  const std::time_t now = std::time(nullptr);
  const std::string stamp = fmt::format("{:%Y%m%d-%H%M%S}", *std::localtime(&now));
  fs::path root = in_utf8(runs_folder()) / experiment / (trial.empty() ? stamp : trial);
  try {
    for (int next = 2; !fs::create_directories(root) && trial.empty(); ++next) {
      root.replace_filename(fmt::format("{}-{}", stamp, next));
    }
  } catch (const fs::filesystem_error& error) {
    throw UserError("cannot create {}: {}. SLUICE_RUNS chooses where trials go", root.string(),
                    error.code().message());
  }
  return TrialFolder(root);
}

TrialClaim::TrialClaim(TrialFolder folder) : folder_(std::move(folder)), lock_(lock(folder_)) {}

bool TrialClaim::has_moved() const {
  std::error_code error;
  if (!fs::exists(folder_.root(), error)) return !error;
  const std::optional<TrialFolder> now = present_folder();
  return now && !fs::equivalent(now->root(), folder_.root(), error) && !error;
}

// Returns where the trial's folder is now. The link to the open lock file in /proc follows renames.
std::optional<TrialFolder> TrialClaim::present_folder() const {
  std::error_code ignored;
  const fs::path lock =
      fs::read_symlink(fmt::format("/proc/self/fd/{}", lock_.descriptor()), ignored);
  const TrialFolder folder(lock.parent_path());
  return lock == folder.lock() ? std::optional(folder) : std::nullopt;
}

TrialClaim::~TrialClaim() {
  std::error_code ignored;
  if (has_moved()) {  // Another trial may have taken the old name by now.
    if (const auto folder = present_folder()) fs::remove_all(folder->live(), ignored);
    return;
  }
  fs::remove_all(folder_.live(), ignored);
  // A trial with neither a config nor a state never began, so what the launch made for it is
  // removed.
  if (fs::exists(folder_.config(), ignored) || fs::exists(folder_.state(), ignored)) return;
  for (const fs::path& path : {folder_.base(), folder_.start(), folder_.teacher()})
    fs::remove_all(path, ignored);
  for (const fs::path& path :
       {folder_.format(), folder_.identity(), folder_.adapted_model(), folder_.key(),
        folder_.lock(), folder_.root(), folder_.root().parent_path()}) {
    fs::remove(path, ignored);  // fs::remove deletes a folder only if it is empty.
  }
}

std::optional<std::string> launcher_of(const TrialFolder& folder) {
  const int descriptor = ::open(folder.lock().c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return std::nullopt;
  const File file = File::adopt(descriptor, folder.lock());
  struct flock range = whole_file();
  if (::fcntl(descriptor, F_OFD_GETLK, &range) != 0) throw_errno("test " + folder.lock().string());
  if (range.l_type == F_UNLCK) return std::nullopt;
  return read_file(folder.lock(), 1 << 20);
}

}  // namespace sluice
