#include "runtime/base/errors.h"

#include <spdlog/spdlog.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

namespace sluice {

void throw_errno(std::string_view action) {
  const int code = errno;
  throw std::system_error(code, std::generic_category(), fmt::format("cannot {}", action));
}

void invariant_failed(const char* condition, std::source_location where) {
  spdlog::critical("bug in Sluice: {} does not hold at {}:{}", condition, where.file_name(),
                   where.line());
  std::abort();
}

}  // namespace sluice
