#pragma once

#include <map>
#include <stdexcept>
#include <string>

#include "runtime/os/disk.h"

// These functions write and verify a checkpoint's checksums.txt, which has the form that `xxhsum
// -c` checks.
namespace sluice {

inline constexpr auto kChecksumsFile = "checksums.txt";

using Checksums = std::map<std::string, std::string>;  // The keys are file names.

// Thrown when stored data differs from what was written. The message names the file.
class Damaged : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Writes the list and syncs it.
void write_checksums(Disk& disk, const fs::path& folder, const Checksums& checksums);

// Passes a file of `folder` to `reader`. Throws Damaged if the file is missing or unreadable, or,
// after the last piece, if its checksum differs from the list.
void read_checked(const Disk& disk, const fs::path& folder, const std::string& name,
                  const Disk::Reader& reader);

}  // namespace sluice
