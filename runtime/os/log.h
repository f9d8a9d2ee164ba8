#pragma once

#include <cstdint>
#include <string>

#include "runtime/os/files.h"

namespace sluice {

// Sends spdlog's default logger to the end of `path`. SPDLOG_LEVEL=debug shows more.
void log_to(const fs::path& path);

// Opens a log for a child's standard output and error, which thus join its own lines in order.
// People remove logs to make room, so this makes the log's folder again, but none above it.
File open_log(const fs::path& path);

// What a process that has died left in its log to say why; empty if nothing. The log's first
// `earlier` bytes are those of its predecessors.
std::string last_words(const File& log, std::int64_t earlier);

}  // namespace sluice
