#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "rollout/control/environments.h"
#include "runtime/os/process.h"

namespace sluice {

// Steps environments in a child process, which runs either Gymnasium or a user's program.
// python/run_environments.py describes the protocol.
class ChildEnvironments final : public Environments {
 public:
  struct Limits {
    std::int64_t values = 0;  // The number of floats in one step's result, over all environments.
    Duration start{};
    Duration step{};
  };

  ChildEnvironments(const Command& command, const Limits& limits);

  std::span<const float> reset(std::int64_t seed) override;
  std::span<const float> step(std::span<const float> actions) override;

  // Extracts the first answer from the whole output of a child that was given only its command's
  // input. Throws UserError, which names the config `key`.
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
