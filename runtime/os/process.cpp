// Starts, watches and ends child processes, so that none outlives its parent.

#include "runtime/os/process.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <set>
#include <sstream>

#include "runtime/base/errors.h"

namespace sluice {
namespace {

std::vector<char*> pointers_to(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& string : strings) pointers.push_back(const_cast<char*>(string.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_of(const Command& command) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!command.variables.contains({*entry, std::strcspn(*entry, "=")}))
      entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : command.defaults) {
    if (std::getenv(name.c_str()) == nullptr) entries.push_back(fmt::format("{}={}", name, value));
  }
  for (const auto& [name, value] : command.variables) {
    if (value) entries.push_back(fmt::format("{}={}", name, *value));
  }
  return entries;
}

File readable(const std::string& text) {
  File file = File::in_memory("sluice-input");
  file.write(text);
  ::lseek(file.descriptor(), 0, SEEK_SET);
  return file;
}

std::string describe(int status) {
  if (WIFEXITED(status)) return fmt::format("exited with status {}", WEXITSTATUS(status));
  const int signal = WTERMSIG(status);
  return fmt::format("was ended by signal {} ({}{})", signal, ::strsignal(signal),
                     signal == SIGKILL ? ", perhaps for lack of memory" : "");
}

// Returns this thread's children that a ChildProcess owns, and will therefore reap.
std::set<pid_t>& owned_children() {
  thread_local std::set<pid_t> children;
  return children;
}

std::vector<pid_t> all_children() {
  std::vector<pid_t> children;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc")) {
    pid_t pid = 0;
    const std::string name = entry.path().filename();
    std::from_chars(name.data(), name.data() + name.size(), pid);
    siginfo_t unused{};  // waitid succeeds only for a child of this process.
    if (pid > 0 && ::waitid(P_PID, pid, &unused, WEXITED | WNOHANG | WNOWAIT) == 0) {
      children.push_back(pid);
    }
  }
  return children;
}

}  // namespace

ChildProcess::ChildProcess(const Command& command, const File& output, const File& errors)
    : ChildProcess(command, readable(command.input), output, errors) {}

ChildProcess::ChildProcess(const Command& command, const File& input, const File& output,
                           const File& errors) {
  if (::access(command.arguments.at(0).c_str(), X_OK) != 0) {
    throw_errno("run " + command.arguments[0]);
  }
  const std::vector<std::string> environment = environment_of(command);
  const std::vector<char*> arguments = pointers_to(command.arguments);
  const std::vector<char*> variables = pointers_to(environment);
  sigset_t no_signals;
  sigemptyset(&no_signals);

  const pid_t parent = ::getpid();
  pid_ = ::fork();
  if (pid_ < 0) throw_errno("start " + command.arguments[0]);
  if (pid_ > 0) {
    owned_children().insert(pid_);
    return;
  }

  // Other threads may have held locks at the fork, so the child makes only system calls from here
  // on.
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  // The parent may have died before the death signal was set.
  if (::getppid() != parent) ::_exit(EXIT_FAILURE);
  // In a session of its own, the child does not get the terminal's Ctrl-C.
  ::setsid();
  ::sigprocmask(SIG_SETMASK, &no_signals, nullptr);
  ::dup2(input.descriptor(), STDIN_FILENO);
  ::dup2(output.descriptor(), STDOUT_FILENO);
  ::dup2(errors.descriptor(), STDERR_FILENO);
  ::execve(arguments[0], arguments.data(), variables.data());
  ::_exit(EXIT_FAILURE);
}

ChildProcess::~ChildProcess() {
  owned_children().erase(pid_);
  if (ending_) return;
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

const std::optional<std::string>& ChildProcess::ending() {
  if (!ending_ && ::waitpid(pid_, &status_, WNOHANG) == pid_) ending_ = describe(status_);
  return ending_;
}

bool ChildProcess::ends_within(Duration time) {
  if (ending()) return true;
  const File handle = File::adopt(static_cast<int>(::syscall(SYS_pidfd_open, pid_, 0)), "a child");
  static_cast<void>(is_readable_within(time, handle));
  return ending().has_value();
}

void ChildProcess::signal(int number) {
  if (!ending()) ::kill(pid_, number);
}

bool ChildProcess::exited_with(int status) const {
  return ending_ && WIFEXITED(status_) && WEXITSTATUS(status_) == status;
}

OrphanReaper::OrphanReaper() {
  if (::prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) throw_errno("adopt orphaned processes");
  inherited_ = all_children();
}

OrphanReaper::~OrphanReaper() {
  // The loop repeats because this process inherits the children of each process that it kills.
  while (true) {
    std::vector<pid_t> orphans = all_children();
    std::erase_if(orphans, [&](pid_t pid) { return std::ranges::count(inherited_, pid) > 0; });
    if (orphans.empty()) return;
    for (const pid_t orphan : orphans) ::kill(orphan, SIGKILL);
    for (const pid_t orphan : orphans) ::waitpid(orphan, nullptr, 0);
  }
}

void OrphanReaper::collect() {
  for (const pid_t pid : all_children()) {
    if (!owned_children().contains(pid)) ::waitpid(pid, nullptr, WNOHANG | __WNOTHREAD);
  }
}

std::string shell_word(const std::string& text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("/._-").find(c) != std::string::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return text;
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? R"('\'')" : std::string(1, c);
  return word + "'";
}

fs::path own_executable() {
  // The path is cached, because a rebuild of the program would invalidate the link.
  static const fs::path path = fs::read_symlink("/proc/self/exe");
  return path;
}

std::optional<fs::path> find_program(const std::string& name) {
  const char* search = name.find('/') == std::string::npos ? std::getenv("PATH") : nullptr;
  std::istringstream folders(search != nullptr ? search : ".");
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (fs::path path = fs::path(folder) / name; ::access(path.c_str(), X_OK) == 0) return path;
  }
  return std::nullopt;
}

}  // namespace sluice
