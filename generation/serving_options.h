#pragma once

#include <optional>

#include "runtime/config/options.h"

namespace sluice {

// The config options for how a generation server holds the weights. An empty value is `auto`. The
// memory plan resolves the first three at each launch.
struct ServingOptions {
  std::optional<int> tensor_parallel{};
  std::optional<bool> update_in_place{};
  std::optional<bool> take_turns{};
  std::optional<bool> interrupt{};

  void declare(OptionSet& options);
  void check() const;  // Throws UserError if the keys do not go together.

  [[nodiscard]] int ranks() const { return tensor_parallel.value_or(1); }
  [[nodiscard]] bool updates_in_place() const { return update_in_place.value_or(ranks() > 1); }
  [[nodiscard]] bool takes_turns() const { return take_turns.value_or(false); }
};

}  // namespace sluice
