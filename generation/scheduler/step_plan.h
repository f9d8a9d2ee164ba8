#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "generation/scheduler/request.h"
#include "model/spec/token_batch.h"

// What the scheduler and the model runner pass to each other in one generation step.
namespace sluice {

struct SampleId {
  RequestId request;
  int sample = 0;
  auto operator<=>(const SampleId&) const = default;
};

// Asks for the next token of one sample.
struct SampleRequest {
  RequestId request;
  int sample = 0;
  std::int64_t row = 0;  // The batch row whose logits the token is sampled from.
  double temperature = 1;
  std::array<double, 2> uniforms{};  // Uniform random numbers in [0, 1).
  Truncation truncation{};
  std::optional<Token>
      forced{};  // If this is set, it is the token, and only its log-prob is asked for.
};

// Describes one forward pass of a server without tensors. The batch's contexts list KV cache slots.
struct StepPlan {
  TokenBatch batch;
  std::vector<SampleRequest> sample_requests;
  // With a sliding window, the batch's spans as the layers with the window see them. These contexts
  // list slots of those layers' own cache, and reach back only as far as the window.
  std::vector<Span> window_spans{};
  // A step that was planned ahead does not know its tokens. Each is what the previous step draws
  // for the sample request of this index. For any other step the list is empty.
  std::vector<std::int64_t> previous_draws{};
  // The number of tokens that were cached before an update or a preemption.
  std::int64_t repeated_tokens = 0;

  // Returns whether each token continues a sequence of its own, and is followed by one draw.
  [[nodiscard]] bool only_decodes() const {
    if (std::ssize(sample_requests) != batch.size() || std::ssize(batch.spans) != batch.size())
      return false;
    for (std::int64_t row = 0; row < batch.size(); ++row) {
      const SampleRequest& draw = sample_requests[row];
      if (draw.row != row || draw.forced || batch.positions[row] == 0) return false;
    }
    return true;
  }
  // Returns the most tokens that any draw can keep, or 0 if no draw is truncated.
  [[nodiscard]] int most_kept() const {
    int most = 0;
    for (const SampleRequest& draw : sample_requests)
      most = std::max(most, draw.truncation.most_kept());
    return most;
  }
};

struct SampledToken {
  Token token = 0;
  float logprob = 0;
  std::vector<Token> kept{};  // The tokens that a truncated draw chose from.
};

}  // namespace sluice
