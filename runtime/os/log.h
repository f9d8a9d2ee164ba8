#pragma once

#include <cstdint>
#include <string>

#include "runtime/os/files.h"

namespace sluice {

// Each process of a trial writes one log file, in which its parent finds the cause of a crash.

// Makes spdlog's default logger append to `path`. SPDLOG_LEVEL=debug shows more.
void log_to(const fs::path& path);

// Opens a log for appending, so that a child's standard output and error interleave in order with
// its log lines. People remove logs to make room, so this recreates the log's folder, but no folder
// above it.
File open_log(const fs::path& path);

// Returns the fatal error that a dead process left in its log, or an empty string. The log's first
// `earlier` bytes belong to the process's predecessors and are ignored.
std::string last_log_lines(const File& log, std::int64_t earlier);

}  // namespace sluice
