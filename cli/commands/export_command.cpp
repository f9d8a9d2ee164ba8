// Implements `sluice export`, which writes a checkpoint as a model or an adapter for other tools.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "cli/commands/commands.h"
#include "cli/process/console.h"
#include "cli/trials/export.h"
#include "cli/trials/trial_names.h"
#include "runtime/base/errors.h"

namespace sluice {
namespace {

std::optional<StoredType> type_named(const std::string& dtype) {
  if (dtype.empty()) return std::nullopt;
  const auto* const found = std::ranges::find(kDtypeNames, dtype);
  if (found != kDtypeNames.end()) return static_cast<StoredType>(found - kDtypeNames.begin());
  throw UserError("--dtype: expected one of {}, not '{:.40}'", fmt::join(kDtypeNames, ", "), dtype);
}

}  // namespace

ExitStatus export_command(const std::string& trial, const fs::path& target, const std::string& step,
                          bool adapter, const std::string& dtype) {
  const TrialFolder folder = find_trial(trial);
  check_format(folder);
  if (target.empty() ||
      (fs::exists(target) && !(fs::is_directory(target) && fs::is_empty(target)))) {
    throw UserError("'{}' is not a new or empty folder", target.string());
  }
  if (adapter && !fs::exists(folder.adapted_model())) {
    throw UserError("--adapter: {} has none, since it was trained without model.lora_rank",
                    folder.name());
  }
  const std::optional<StoredType> type = type_named(dtype);
  StopRequests stop;
  const Step chosen = export_checkpoint(folder, step, target, adapter, type, stop);
  print(fmt::format("The {} of step {} is in {}", adapter ? "adapter" : "model", chosen.value,
                    target.string()));
  return ExitStatus::kFinished;
}

}  // namespace sluice
