// Writes each process's trace as lines of Chrome trace events, and merges the traces into one file.
// An event's "ph" is B or E for the beginning or end of a span, X for a whole span, and M for a
// name. Its "tid" is the row on which it is drawn.

#include "runtime/actor/trace.h"

#include <fcntl.h>

#include <chrono>
#include <fstream>
#include <nlohmann/json.hpp>
#include <system_error>

#include "runtime/os/log.h"

namespace sluice {
namespace {

using Event = nlohmann::json;
constexpr std::int64_t kSignOfLife = 1'000'000;  // All times in this file are in microseconds.

std::int64_t time_of_day() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::microseconds>(now).count();
}

std::string trace_line(const Event& event) { return event.dump() + "\n"; }

std::string end_event(int row, std::int64_t now) {
  return trace_line({{"ph", "E"}, {"tid", row}, {"ts", now}});
}

std::string name_event(const char* what, int row, std::string_view name, std::int64_t now) {
  return trace_line(
      {{"ph", "M"}, {"name", what}, {"tid", row}, {"ts", now}, {"args", {{"name", name}}}});
}

// Writes the merged trace. It numbers the processes, and joins each begin event with its end event.
class Merger {
 public:
  explicit Merger(const fs::path& path) : file_(path, O_WRONLY | O_CREAT | O_TRUNC) {}

  void add(Event event) {
    const std::int64_t time = event.at("ts");
    const int row = event.at("tid");
    if (event["name"] == "process_name") end_process();
    latest_ = time;
    if (event["ph"] == "E") return end(open_.extract(row), time);
    event["pid"] = process_;
    if (event["ph"] == "M") return write(event);
    open_[row] = std::move(event);
  }

  void finish() {
    end_process();
    file_.write(text_ + "\n]}\n");
  }

 private:
  using Open = std::map<int, Event>;

  void end_process() {
    while (!open_.empty()) end(open_.extract(open_.begin()), latest_);
    ++process_;
  }

  void end(Open::node_type begun, std::int64_t time) {
    if (!begun) return;
    Event& event = begun.mapped();
    event["ph"] = "X";
    event["dur"] = std::max<std::int64_t>(0, time - event["ts"].get<std::int64_t>());
    write(event);
  }

  void write(const Event& event) {
    text_ += std::exchange(separator_, ",\n") + event.dump();
    if (text_.size() > 1 << 20) file_.write(std::exchange(text_, {}));
  }

  File file_;
  std::string text_ = R"({"traceEvents": [)";
  const char* separator_ = "\n";
  Open open_;  // The spans that have begun and not ended, by row.
  int process_ = 0;
  std::int64_t latest_ = 0;
};

}  // namespace

// The leading newline ends any partial line that a killed predecessor left in the file.
Trace::Trace(const fs::path& path, const std::string& process) : file_(open_log(path)) {
  write("\n" + name_event("process_name", 0, process, time_of_day()));
}

// Each item occupies a row while it is at some stage. Freed rows are reused by items of the same
// kind.
void Trace::add(std::span<const TraceEvent> marks) {
  const std::int64_t now = time_of_day();
  std::string lines;
  for (const auto& [kind, id, stage] : marks) {
    Rows& rows = kinds_[kind];
    if (const auto taken = rows.taken.extract(id)) {
      lines += end_event(taken.mapped(), now);
      rows.free.insert(taken.mapped());
    }
    if (stage.empty()) continue;
    if (rows.free.empty()) {
      rows.free.insert(++row_count_);
      lines += name_event("thread_name", row_count_, kind, now);
    }
    const int row = rows.taken[id] = rows.free.extract(rows.free.begin()).value();
    Event event{{"ph", "B"}, {"name", stage}, {"tid", row}, {"ts", now}};
    if (id != 0) event["args"] = {{kind, id}};
    lines += trace_line(event);
  }
  // An end event on the unused row 0 records that the process is still alive.
  if (lines.empty() && now - written_ > kSignOfLife) lines = end_event(0, now);
  if (lines.empty()) return;
  write(lines);
  written_ = now;
}

void Trace::write(const std::string& lines) const try {
  file_.write(lines);
} catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
  // A failure to write the trace must not end the trial.
}

void merge_traces(std::span<const fs::path> parts, const fs::path& whole) {
  Merger merger(whole);
  for (const fs::path& part : parts) {
    std::ifstream lines(part);
    for (std::string line; std::getline(lines, line);) {
      Event event = Event::parse(line, nullptr, /*allow_exceptions=*/false);
      if (event.contains("ts") && event.contains("tid")) merger.add(std::move(event));
    }
  }
  merger.finish();
}

}  // namespace sluice
