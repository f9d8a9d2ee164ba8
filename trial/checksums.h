#pragma once

#include <map>
#include <stdexcept>
#include <string>

#include "runtime/os/disk.h"

// A checkpoint's list of its files' checksums, in the form that `xxhsum -c` checks.
namespace sluice {

using Checksums = std::map<std::string, std::string>;  // By file name.

// What is stored is not what was written. The text names the file.
class Damaged : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

void write_checksums(Disk& disk, const fs::path& folder, const Checksums& checksums);  // Durably.

// Passes a file of `folder` to `reader`. Throws Damaged if it is missing or unreadable, and at
// its end if it is not the one listed.
void read_checked(const Disk& disk, const fs::path& folder, const std::string& name,
                  const Disk::Reader& reader);

}  // namespace sluice
