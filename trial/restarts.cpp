#include "trial/restarts.h"

#include <fmt/chrono.h>

#include <ctime>

#include "runtime/os/log.h"
#include "trial/rows.h"

namespace sluice {

void record_restart(const TrialFolder& folder, Step step, const std::string& text) try {
  const std::string time = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)));
  open_log(folder.restarts())
      .write(line_of({{"step", step.value}, {"time", time}, {"text", text}}));
} catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
  // A full disk is reported when the journal, the trial's metrics and ledger, is next written.
}

std::vector<Restart> read_restarts(const TrialFolder& folder) {
  std::vector<Restart> restarts;
  for_each_row(folder.restarts(), [&](Step step, const nlohmann::json& row) {
    restarts.push_back({step, text_in(row, "time"), text_in(row, "text")});
  });
  return restarts;
}

}  // namespace sluice
