#pragma once

#include <map>
#include <set>
#include <span>
#include <string>

#include "runtime/actor/actor.h"
#include "runtime/os/files.h"

// A timeline in Chrome's trace format, which Perfetto opens. Each process appends its events to a
// file of its own, one a line, so that being killed loses none.
namespace sluice {

class Trace {
 public:
  Trace(const fs::path& path, const std::string& process);

  // At the present time of day, which is the one clock that hosts share.
  void add(std::span<const Mark> marks);

 private:
  // Things of one kind take turns on as few rows as will hold them.
  struct Rows {
    std::map<std::int64_t, int> taken;
    std::set<int> free;
  };

  void write(const std::string& lines) const;

  File file_;
  std::map<std::string_view, Rows> kinds_;
  int row_count_ = 0;
  std::int64_t written_ = 0;
};

// A line that was cut short is left out. What a process was doing at its end lasts until its last
// sign of life.
void merge_traces(std::span<const fs::path> parts, const fs::path& whole);

}  // namespace sluice
