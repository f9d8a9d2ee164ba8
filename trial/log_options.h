#pragma once

#include <string>

#include "runtime/options.h"

namespace sluice {

// Where a trial's curves go, besides its .jsonl files.
struct LogOptions {
  bool tensorboard = true;
  std::string wandb;
  std::string prometheus;  // HOST:PORT
  std::string prometheus_token_file;

  void declare(OptionSet& options);
  void check() const;  // Throws UserError.
};

}  // namespace sluice
