// The entry point of `sluice`, the command that users type. This program never loads LibTorch.

#include "cli/commands/command_line.h"
#include "cli/process/console.h"
#include "cli/process/stop_requests.h"
#include "runtime/base/errors.h"

int main(int argc, char** argv) {
  using namespace sluice;
  ExitStatus status = ExitStatus::kFailed;
  try {
    status = dispatch(argc, argv);
  } catch (const Interrupted& interruption) {
    print_error("Stopped.");
    status = exit_status(interruption.ending);
  } catch (const std::exception& error) {
    print_error(std::string("sluice: ") + error.what());
    if (dynamic_cast<const UserError*>(&error) != nullptr) status = ExitStatus::kBadInput;
  }
  return static_cast<int>(status);
}
