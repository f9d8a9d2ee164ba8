#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "generation/scheduler/request.h"
#include "model/spec/token_batch.h"

namespace sluice {

struct SampleId {
  RequestId request;
  int sample = 0;
  auto operator<=>(const SampleId&) const = default;
};

// One token to sample.
struct SampleRequest {
  RequestId request;
  int sample = 0;
  std::int64_t row = 0;  // The token of the batch whose logits it is drawn from.
  double temperature = 1;
  std::array<double, 2> uniforms{};  // Uniform in [0, 1).
};

// One forward pass of a server, on integers alone. The batch's contexts are cache slots.
struct StepPlan {
  static constexpr auto kName = "generate";
  TokenBatch batch;
  std::vector<SampleRequest> sample_requests;
};

struct SampledToken {
  Token token = 0;
  float logprob = 0;
};

}  // namespace sluice
