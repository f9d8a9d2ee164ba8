#pragma once

#include <map>
#include <set>
#include <span>
#include <string>

#include "runtime/actor/actor.h"
#include "runtime/os/files.h"

// Writes a timeline in Chrome's trace format, which Perfetto opens. Each process appends its events
// to a file of its own, one event a line, so that a killed process loses no event.
namespace sluice {

class Trace {
 public:
  Trace(const fs::path& path, const std::string& process);

  // Stamps the events with the time of day, which is the only clock that hosts share.
  void add(std::span<const TraceEvent> marks);

 private:
  // The timeline rows of one kind of item. A freed row is reused, which keeps the rows few.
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

// Merges the processes' trace files into one. A truncated line is skipped. A span that was still
// open when its process ended is closed at that process's last event.
void merge_traces(std::span<const fs::path> parts, const fs::path& whole);

}  // namespace sluice
