#pragma once

#include <string>

#include "runtime/config/options.h"

namespace sluice {

// The `log.*` config section: where a trial's metrics go, besides its .jsonl files.
struct LogOptions {
  bool tensorboard = true;
  std::string wandb;
  std::string prometheus;  // The HOST:PORT at which metrics are served, or empty.
  std::string prometheus_token_file;

  void declare(OptionSet& options);
  // These two functions throw UserError.
  void check() const;
  // Returns an empty string if no token file is set.
  [[nodiscard]] std::string prometheus_token() const;
};

}  // namespace sluice
