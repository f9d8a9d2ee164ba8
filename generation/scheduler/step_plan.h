#pragma once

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
};

// Describes one forward pass of a server without tensors. The batch's contexts list KV cache slots.
struct StepPlan {
  static constexpr auto kName = "generate";
  TokenBatch batch;
  std::vector<SampleRequest> sample_requests;
  // With a sliding window, the batch's spans as the layers with the window see them. These contexts
  // list slots of those layers' own cache, and reach back only as far as the window.
  std::vector<Span> window_spans{};
};

struct SampledToken {
  Token token = 0;
  float logprob = 0;
};

}  // namespace sluice
