#pragma once

#include "cli/commands/commands.h"

namespace sluice {

// Reads the command line, and runs the command. It throws what that does.
ExitStatus dispatch(int argc, char** argv);

}  // namespace sluice
