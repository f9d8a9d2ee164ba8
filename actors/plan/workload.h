#pragma once

#include <map>
#include <memory>

#include "actors/config/config.h"
#include "actors/config/inputs.h"
#include "model/spec/layout.h"

namespace sluice {

// What the memory of a text trial depends on, besides its config.
class Workload {
 public:
  Workload() = default;
  Workload(ModelSpec spec, int prompt) : model(std::move(spec)), longest_prompt(prompt) {}
  Workload(ModelSpec spec, const Inputs& inputs)
      : model(std::move(spec)),
        longest_prompt(inputs.longest_prompt),
        trains(!inputs.evaluates_only),
        has_branching_rows(inputs.has_branching_rows),
        continues_adapters(!inputs.starting_adapters.empty()) {}

  // Returns the units of the model, or of its adapters, on one of so many tensor-parallel ranks. A
  // plan asks many times, so the answers are kept.
  [[nodiscard]] const std::vector<ParamUnit>& units(const std::optional<LoraConfig>& lora,
                                                    int tensor_ranks = 1) const;
  [[nodiscard]] double parameters(const std::optional<LoraConfig>& lora,
                                  int tensor_ranks = 1) const {
    return static_cast<double>(units(lora, tensor_ranks).back().slice.end);
  }
  // Returns whether the model is large enough to gain from a GPU, or from more than one.
  [[nodiscard]] bool is_large() const { return parameters({}) > 1e7; }

  // These two return lengths in tokens: of the longest prompt with one sample, and with all.
  [[nodiscard]] double longest_sequence(const Config& config) const {
    return static_cast<double>(longest_prompt) + config.longest_sample();
  }
  [[nodiscard]] double longest_group(const Config& config) const {
    return longest_prompt + (1.0 * config.sampling.group_size * config.sampling.max_new_tokens);
  }

  ModelSpec model;
  int longest_prompt = 0;
  bool trains = true;  // This is false for `sluice eval`, whose learner only publishes weights.
  bool has_branching_rows = false;  // As in Inputs.
  bool continues_adapters = false;
  std::shared_ptr<const Workload> teacher;

 private:
  mutable std::map<std::pair<std::optional<LoraConfig>, int>, std::vector<ParamUnit>> units_;
};

// Returns the teacher whose config.json is in `folder`, or null if that is empty.
std::shared_ptr<const Workload> teacher_in(const fs::path& folder);

// Returns the number of values in the largest of these units.
double largest_of(std::span<const ParamUnit> units);

}  // namespace sluice
