// Implements the main loop of a user's C++ environment program, which answers a rollout actor over
// standard input and output. python/run_environments.py describes the protocol.

#include "rollout/environment_program.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <nlohmann/json.hpp>

#include "rollout/control/environments.h"
#include "runtime/base/random.h"
#include "runtime/os/files.h"

namespace sluice {
namespace {

class Batch final : public Environments {
 public:
  Batch(EnvironmentShape shape, int count, const auto& make)
      : shape_(std::move(shape)), rows_(count * width_for(shape_.observation_size)) {
    const auto is_range = [](double low, double high) {
      return low < high && std::isfinite(high - low);
    };
    if (shape_.observation_size < 1 || shape_.choices < 0 ||
        (shape_.choices > 0) != shape_.low.empty() ||
        !std::ranges::equal(shape_.low, shape_.high, is_range)) {
      throw std::runtime_error(
          "its shape needs an observation_size, and either choices or a finite low below each "
          "high");
    }
    for (std::size_t i = 0; i < shape_.low.size(); ++i) {
      scale_.push_back((shape_.high[i] - shape_.low[i]) / 2);
      center_.push_back(shape_.low[i] + scale_[i]);
    }
    std::generate_n(std::back_inserter(environments_), count, make);
  }

  [[nodiscard]] std::size_t action_width() const { return std::max<std::size_t>(scale_.size(), 1); }

  [[nodiscard]] std::string description() const {
    return nlohmann::json{{"observation_size", shape_.observation_size},
                          {"action_size", shape_.choices + scale_.size()},
                          {"discrete", shape_.choices > 0},
                          {"center", center_},
                          {"scale", scale_},
                          {"low", shape_.low},
                          {"high", shape_.high}}
        .dump();
  }

  std::span<const float> reset(std::int64_t seed) override {
    seed_ = seed;
    episodes_ = 0;
    for (std::size_t index = 0; index < environments_.size(); ++index) start_episode(index);
    return checked_rows();
  }

  std::span<const float> step(std::span<const float> actions) override {
    std::vector<float> action(action_width());
    for (std::size_t index = 0; index < environments_.size(); ++index) {
      std::ranges::copy(actions.subspan(index * action.size(), action.size()), action.begin());
      for (std::size_t i = 0; i < scale_.size(); ++i)
        action[i] = std::clamp(center_[i] + (scale_[i] * action[i]), shape_.low[i], shape_.high[i]);
      const std::span row = row_of(index);
      const std::span reached = row.subspan(kObservations, shape_.observation_size);
      const auto [reward, terminated, truncated] = environments_[index]->step(action, reached);
      row[kReward] = reward;
      row[kTerminated] = terminated ? 1 : 0;
      row[kEnded] = terminated || truncated ? 1 : 0;
      std::ranges::copy(reached, reached.end());
      if (row[kEnded] != 0) start_episode(index);
    }
    return checked_rows();
  }

 private:
  std::span<float> row_of(std::size_t index) {
    const std::int64_t width = width_for(shape_.observation_size);
    return std::span(rows_).subspan(index * width, width);
  }

  void start_episode(std::size_t index) {
    environments_[index]->reset(random_bits({seed_, episodes_++}),
                                row_of(index).last(shape_.observation_size));
  }

  [[nodiscard]] std::span<const float> checked_rows() const {
    if (std::ranges::all_of(rows_, [](float value) { return std::isfinite(value); })) return rows_;
    throw std::runtime_error("a reward or an observation is not finite");
  }

  EnvironmentShape shape_;
  std::vector<double> center_;
  std::vector<double> scale_;
  std::vector<std::unique_ptr<Environment>> environments_;
  std::vector<float> rows_;
  std::int64_t seed_ = 0;
  std::int64_t episodes_ = 0;
};

void answer(const File& output, const auto& values, int sign = 1) {
  const std::span bytes = std::as_bytes(std::span(values));
  const std::int64_t length = sign * std::ssize(bytes);
  output.write(std::string(reinterpret_cast<const char*>(&length), sizeof length)
                   .append(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
}

void serve(const EnvironmentShape& shape, const auto& make, const File& output) {
  std::string line;
  std::getline(std::cin, line);
  const auto setup = nlohmann::json::parse(line);
  const int count = setup.at("count");
  Batch batch(shape, count, make);
  std::vector<float> actions(count * batch.action_width());
  if (setup.at("try").template get<bool>()) {
    batch.reset(0);
    batch.step(actions);
  }
  answer(output, batch.description());
  std::int64_t seed = 0;
  for (char kind = 0; std::cin.get(kind);) {
    if (kind == 'r' && std::cin.read(reinterpret_cast<char*>(&seed), sizeof seed)) {
      answer(output, batch.reset(seed));
    } else if (std::cin.read(reinterpret_cast<char*>(actions.data()),
                             std::span(actions).size_bytes())) {
      answer(output, batch.step(actions));
    }
  }
}

}  // namespace

int serve_environments(const EnvironmentShape& shape,
                       const std::function<std::unique_ptr<Environment>()>& make) {
  if (::isatty(STDIN_FILENO) != 0) {
    std::cerr << "This is an environment for Sluice. Name it as task.program in a config.\n";
    return 2;
  }
  const File output = File::adopt(::dup(STDOUT_FILENO), "standard output");
  ::dup2(STDERR_FILENO, STDOUT_FILENO);
  try {
    serve(shape, make, output);
    return 0;
  } catch (const std::exception& error) {
    answer(output, std::string_view(error.what()), -1);
    return 1;
  }
}

}  // namespace sluice
