#include "cli/launcher/open_loggers.h"

#include <spdlog/spdlog.h>

#include "cli/process/console.h"
#include "cli/process/installation.h"
#include "watch/prometheus.h"
#include "watch/tensorboard.h"
#include "watch/wandb.h"

namespace sluice {

Loggers open_loggers(const Config& config, const TrialFolder& folder) {
  const LogOptions& options = config.log;
  const PrintFn say = [](const std::string& text) {
    spdlog::info("{}", text);
    print_note(text);
  };
  Loggers loggers;
  if (options.tensorboard)
    loggers.open("log.tensorboard", [&] { return std::make_unique<TensorBoardLogger>(folder); });
  if (!options.wandb.empty()) {
    loggers.open("log.wandb", [&] {
      return std::make_unique<WandbLogger>(
          worker_command({"to_wandb", folder.root(), options.wandb}), folder.log("wandb"), say);
    });
  }
  if (!options.prometheus.empty()) {
    loggers.open("log.prometheus", [&] {
      return prometheus_endpoint(options, folder, config.gate.last_step(), say);
    });
  }
  show_warnings(loggers);
  return loggers;
}

void show_warnings(Loggers& loggers) {
  for (const std::string& text : loggers.take_warnings()) {
    spdlog::warn("{}", text);
    print_note("warning: " + text);
  }
}

}  // namespace sluice
