#pragma once

#include <utility>

#include "runtime/os/process.h"
#include "watch/logger.h"

namespace sluice {

// Sends a trial's metrics to Weights & Biases. A child process, python/sluice_worker/to_wandb.py,
// follows the trial's files and calls W&B's own client. This logger only wakes the child, so
// nothing queues up here if the child is slow.
class WandbLogger final : public Logger {
 public:
  // `say` receives the child's messages for the console.
  WandbLogger(const Command& command, const fs::path& log, PrintFn say)
      : WandbLogger(command, log, std::move(say), connected_sockets()) {}

  void start_over() override { wake('.'); }
  void add(Series /*series*/, Step /*step*/, const Metrics& /*metrics*/) override { wake('.'); }
  void show(const Status& /*status*/) override { listen(); }
  void finish(bool failed, const std::function<bool()>& must_hurry) override;

 private:
  WandbLogger(const Command& command, const fs::path& log, PrintFn say, std::pair<File, File> ends);

  void wake(char news) const;
  void listen();

  fs::path log_;
  PrintFn say_;
  File socket_;
  ChildProcess child_;
};

}  // namespace sluice
