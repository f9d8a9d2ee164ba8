#pragma once

#include <string>

#include "runtime/os/files.h"

namespace sluice {

// The secret that a trial's hosts share, as a CURVE key pair in Z85. Both ends of a connection use
// it, so each proves to the other that it has the file.
struct Key {
  std::string secret_half;
  std::string public_half;
};

void create_key_unless_there(const fs::path& file);  // Only its owner can read it.
Key read_key(const fs::path& file);                  // Throws UserError, also if others can.

}  // namespace sluice
