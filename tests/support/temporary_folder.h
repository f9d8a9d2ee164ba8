#pragma once

#include <cstdlib>
#include <string>

#include "runtime/base/errors.h"
#include "runtime/os/files.h"

namespace sluice {

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::string pattern = fs::temp_directory_path() / "sluice-test-XXXXXX";
    if (::mkdtemp(pattern.data()) == nullptr) throw_errno("make a folder");
    path_ = pattern;
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  [[nodiscard]] const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

}  // namespace sluice
