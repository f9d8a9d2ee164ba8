#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "rollout/control/environments.h"
#include "runtime/os/process.h"

namespace sluice {

// Environments in a child: Gymnasium's, or a user's program. python/run_environments.py describes
// what passes between them.
class ChildEnvironments final : public Environments {
 public:
  struct Limits {
    std::int64_t values = 0;  // In the rows of all environments.
    Duration start{};
    Duration step{};
  };

  ChildEnvironments(const Command& command, const Limits& limits);

  std::span<const float> reset(std::int64_t seed) override;
  std::span<const float> step(std::span<const float> actions) override;

  // From all that the child wrote when given only its command's input. Throws UserError.
  static std::string_view first_answer(std::string_view output, const char* key);

 private:
  ChildEnvironments(const Command& command, const Limits& limits, std::pair<File, File> ends);

  std::string ask(std::string_view request, Duration time, const char* key);
  std::span<const float> as_rows(std::string_view answer);

  Limits limits_;
  File socket_;
  ChildProcess child_;
  std::vector<float> rows_;
};

}  // namespace sluice
