#pragma once

#include <string>

#include "runtime/config/options.h"

namespace sluice {

// Where a trial's curves go, besides its .jsonl files.
struct LogOptions {
  bool tensorboard = true;
  std::string wandb;
  std::string prometheus;  // HOST:PORT
  std::string prometheus_token_file;

  void declare(OptionSet& options);
  // These throw UserError.
  void check() const;
  [[nodiscard]] std::string prometheus_token() const;  // Empty if there is no file for it.
};

}  // namespace sluice
