#pragma once

#include <string>

#include "runtime/os/files.h"

namespace sluice {

// The secret that a trial's hosts share, as a ZeroMQ CURVE key pair in Z85 encoding. Both ends of a
// connection use the same pair, so each end proves to the other that it has the key file.
struct Key {
  std::string secret_half;
  std::string public_half;
};

void create_key_unless_there(const fs::path& file);  // Only the file's owner can read the new key.
// Throws UserError if the key is invalid, or if other users have access to the file.
Key read_key(const fs::path& file);

}  // namespace sluice
