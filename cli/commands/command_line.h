#pragma once

#include "cli/commands/commands.h"

namespace sluice {

// Parses the command line and runs the command. The command's exceptions propagate to the caller.
ExitStatus dispatch(int argc, char** argv);

}  // namespace sluice
