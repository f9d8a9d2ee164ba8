#pragma once

#include "runtime/os/files.h"

namespace sluice {

// A private folder for copies of a trial's files. It goes with this object, or after a
// kill when the next one is made in the same place.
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
