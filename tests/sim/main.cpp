// Usage: simulate [--large] [--reproducible] [COUNT [FIRST]]
// Runs COUNT seeds (default 500), starting at seed FIRST (default 0), and exits with status 1 at
// the first violation. With SPDLOG_LEVEL=info, debug or trace, it logs what happens.

#include <spdlog/cfg/env.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/spdlog.h>

#include <string>
#include <vector>

#include "tests/sim/simulation.h"

namespace sluice::sim {
namespace {

// Prefixes each log line, including that of a failed INVARIANT, with the seed and the virtual time.
struct TrialLocator : spdlog::custom_flag_formatter {
  void format(const spdlog::details::log_msg& /*line*/, const std::tm& /*time*/,
              spdlog::memory_buf_t& out) override {
    fmt::format_to(std::back_inserter(out), "seed {} at {:.3f}s", seed,
                   in_seconds(world->now() - Instant{}));
  }
  [[nodiscard]] std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<TrialLocator>();
  }
  inline static std::int64_t seed = 0;
  inline static const World* world = nullptr;
};

int simulate(Size size, bool only_reproducible, std::int64_t count, std::int64_t first) {
  auto formatter = std::make_unique<spdlog::pattern_formatter>();
  formatter->add_flag<TrialLocator>('*').set_pattern("%*: %v");
  spdlog::set_formatter(std::move(formatter));
  spdlog::set_level(spdlog::level::critical);
  spdlog::cfg::load_env_levels();

  Counters counters;
  std::uint64_t digest = 0;
  double seconds = 0;
  for (std::int64_t seed = first; seed < first + count; ++seed) {
    Simulation simulation(seed, size, only_reproducible, counters);
    TrialLocator::seed = seed;
    TrialLocator::world = &simulation.world();
    try {
      simulation.run();
    } catch (const std::exception& error) {
      spdlog::critical("violated: {}", error.what());
      return 1;
    }
    digest += simulation.world().digest();
    seconds += in_seconds(simulation.world().now() - Instant{});
  }
  for (const auto& [name, times] : counters) fmt::print("{:9} {}\n", times, name);
  fmt::print("{} seeds passed in {:.1f} virtual hours; digest {:016x}\n", count, seconds / 3600,
             digest);
  return 0;
}

}  // namespace
}  // namespace sluice::sim

// NOLINTNEXTLINE(bugprone-exception-escape): a mistyped count may end it.
int main(int argc, char** argv) {
  using namespace sluice::sim;
  std::vector<std::string> words(argv + 1, argv + argc);
  const Size size = std::erase(words, "--large") > 0 ? Size::kLarge : Size::kSmall;
  const bool only_reproducible = std::erase(words, "--reproducible") > 0;
  return simulate(size, only_reproducible, words.empty() ? 500 : std::stoll(words[0]),
                  words.size() > 1 ? std::stoll(words[1]) : 0);
}
