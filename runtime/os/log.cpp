// Sets up a process's log, and finds in a log the error with which its process ended.

#include "runtime/os/log.h"

#include <fcntl.h>
#include <spdlog/cfg/env.h>
#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <string_view>

namespace sluice {

void log_to(const fs::path& path) {
  // This call fails if the trial's folder has gone, whereas spdlog would recreate the folder.
  open_log(path);
  spdlog::set_default_logger(spdlog::basic_logger_mt(path.stem(), path));
  spdlog::set_pattern("%Y-%m-%d %T.%e [%l] %v");
  // Every line is flushed, because actors end by being killed.
  spdlog::flush_on(spdlog::level::trace);
  spdlog::cfg::load_env_levels();
}

File open_log(const fs::path& path) {
  fs::create_directory(path.parent_path());
  return {path, O_RDWR | O_CREAT | O_APPEND};
}

// Returns the log's tail from its last critical message on, or failing that from an error of the
// dynamic loader. The first `earlier` bytes belong to earlier processes, and are ignored.
std::string last_log_lines(const File& log, std::int64_t earlier) {
  constexpr std::int64_t kTailBytes = 16 << 10;
  constexpr std::string_view kMark = "[critical] ";
  const std::int64_t size = log.size();
  const std::string tail =
      log.read_from(std::clamp(size - kTailBytes, std::min(earlier, size), size));
  constexpr std::string_view kLoader = "error while loading shared libraries";
  const std::size_t mark = tail.rfind(kMark);
  const std::size_t start = mark != std::string::npos ? mark + kMark.size() : tail.rfind(kLoader);
  if (start == std::string::npos) return "";
  return tail.substr(start, tail.find_last_not_of('\n') + 1 - start);
}

}  // namespace sluice
