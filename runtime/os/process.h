#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/base/clock.h"
#include "runtime/os/files.h"

namespace sluice {

struct Command {
  std::vector<std::string> arguments;             // The first is the program's path.
  std::map<std::string, std::string> defaults{};  // Environment variables, where not set already.
  std::map<std::string, std::optional<std::string>>
      variables{};      // These are set, or unset, anyway.
  std::string input{};  // What it reads from standard input.
};

// A child that cannot outlive this object or this process. It has a session of its own, so that a
// terminal's Ctrl-C reaches the launcher alone. Start it from a thread that outlasts it.
class ChildProcess {
 public:
  ChildProcess(const Command& command, const File& output, const File& errors);
  ChildProcess(const Command& command, const File& input, const File& output, const File& errors);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  [[nodiscard]] pid_t pid() const { return pid_; }
  // How it ended, such as "exited with status 1"; empty while it runs.
  [[nodiscard]] const std::optional<std::string>& ending();
  bool ends_within(Duration time);
  void signal(int number);
  [[nodiscard]] bool exited_with(int status) const;  // As far as `ending` has seen.

 private:
  pid_t pid_ = 0;
  int status_ = 0;
  std::optional<std::string> ending_;
};

// While it lives, this process inherits its descendants' orphans. Its end kills and reaps them all.
class OrphanReaper {
 public:
  OrphanReaper();
  OrphanReaper(const OrphanReaper&) = delete;
  OrphanReaper& operator=(const OrphanReaper&) = delete;
  ~OrphanReaper();

  // Reaps the orphans that have ended so far. Call it from the main thread, which inherits them.
  static void collect();

 private:
  std::vector<pid_t> inherited_;  // Not ours to kill: a shell's `tee`, from before its exec.
};

std::string shell_word(const std::string& text);  // Quoted, unless it is plain.

fs::path own_executable();
std::optional<fs::path> find_program(const std::string& name);  // On PATH, unless it has a slash.

}  // namespace sluice
