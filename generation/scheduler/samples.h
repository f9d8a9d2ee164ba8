#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "generation/scheduler/request.h"
#include "generation/scheduler/step_plan.h"
#include "generation/scheduler/stop_strings.h"

namespace sluice {

// Records the tokens sampled for one request, and decides where each sample ends. In a multi-turn
// episode, a sample pauses after each turn until a tool or environment answers with an observation.
class Samples {
 public:
  explicit Samples(Request request, std::shared_ptr<const StopStrings> stop = {});

  [[nodiscard]] const Request& request() const { return request_; }
  [[nodiscard]] std::span<const Token> tokens(int sample) const { return samples_[sample].tokens; }
  [[nodiscard]] int length(int sample) const { return static_cast<int>(tokens(sample).size()); }
  [[nodiscard]] bool finished(int sample) const { return samples_[sample].finished; }
  [[nodiscard]] bool paused(int sample) const;  // Returns false if there is no such sample.
  [[nodiscard]] int unfinished() const;
  [[nodiscard]] int room_in_turn(int sample) const;
  [[nodiscard]] RequestProgress progress(bool running) const;

  // Returns the `which`th uniform random number for sampling that sample's token at `position`.
  [[nodiscard]] double uniform(int sample, int position, int which) const;
  void append(int sample, const SampledToken& drawn, PolicyVersion version);

  // These two methods need a paused sample. An observation that is empty, or that leaves no room
  // for another token, ends the sample.
  [[nodiscard]] Turn last_turn(int sample) const;
  void resume(int sample, std::span<const Token> reply);

  // These return the parts of Completions::routing, for the caller to extend.
  [[nodiscard]] std::vector<ExpertId>& prompt_routing() { return prompt_routing_; }
  [[nodiscard]] std::vector<ExpertId>& routing(int sample) { return samples_[sample].routing; }

  [[nodiscard]] Completions completions() const;

 private:
  struct Sample {
    std::vector<Token> tokens;
    std::vector<float> logprobs;
    std::vector<PolicyVersion> versions;
    std::vector<Observation> observations;
    std::vector<ExpertId> routing;
    std::vector<std::vector<Token>> kept;
    std::string tail;        // See StopStrings.
    bool has_ended = false;  // Whether the last token is an end token, or completes a stop string.
    bool paused = false;
    bool finished = false;

    [[nodiscard]] std::int64_t turn_start() const {
      return observations.empty() ? 0 : observations.back().start + observations.back().length;
    }
  };

  Request request_;
  std::shared_ptr<const StopStrings> stop_;
  std::vector<ExpertId> prompt_routing_;
  std::vector<Sample> samples_;
};

}  // namespace sluice
