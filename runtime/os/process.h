#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/base/clock.h"
#include "runtime/os/files.h"

namespace sluice {

// Starts child processes, and makes sure that no descendant is left behind.

struct Command {
  std::vector<std::string> arguments;  // The program's path, followed by its arguments.
  // Environment variables that apply only if they are not set already.
  std::map<std::string, std::string> defaults{};
  // Environment variables that are always set, or unset if they have no value.
  std::map<std::string, std::optional<std::string>> variables{};
  std::string input{};  // The text that the child reads from standard input.
};

// A child process that cannot outlive this object or this process. The child has its own session,
// so that a terminal's Ctrl-C reaches only the parent. Start the child from a thread that outlives
// it, because Linux kills the child when that thread ends.
class ChildProcess {
 public:
  ChildProcess(const Command& command, const File& output, const File& errors);
  ChildProcess(const Command& command, const File& input, const File& output, const File& errors);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  [[nodiscard]] pid_t pid() const { return pid_; }
  // Returns how the child ended, such as "exited with status 1", or nothing while it runs.
  [[nodiscard]] const std::optional<std::string>& ending();
  bool ends_within(Duration time);
  void signal(int number);
  // Reflects only what `ending` has already seen.
  [[nodiscard]] bool exited_with(int status) const;

 private:
  pid_t pid_ = 0;
  int status_ = 0;
  std::optional<std::string> ending_;
};

// While a reaper exists, this process inherits its descendants' orphans. The destructor kills and
// reaps them all.
class OrphanReaper {
 public:
  OrphanReaper();
  OrphanReaper(const OrphanReaper&) = delete;
  OrphanReaper& operator=(const OrphanReaper&) = delete;
  ~OrphanReaper();

  // Reaps the orphans that have ended so far. Call it from the main thread, which inherits them.
  static void collect();

 private:
  // The children that predate the reaper and must not be killed, such as a `tee` that a shell
  // started before its exec.
  std::vector<pid_t> inherited_;
};

std::string shell_word(const std::string& text);  // Quotes `text` for a shell if necessary.

fs::path own_executable();
// Searches PATH, unless `name` has a slash.
std::optional<fs::path> find_program(const std::string& name);

}  // namespace sluice
