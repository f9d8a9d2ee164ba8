#pragma once

#include "runtime/os/files.h"

namespace sluice {

// A private temporary folder for copies of a trial's files. The destructor removes the folder.
// After a kill, the next Scratch under the same parent removes it.
class Scratch {
 public:
  explicit Scratch(const fs::path& parent);  // Throws UserError.
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { clear(); }

  [[nodiscard]] const fs::path& path() const { return path_; }
  void clear() const;

 private:
  fs::path path_;
  File lock_;
};

}  // namespace sluice
