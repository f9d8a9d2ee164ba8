#pragma once

#include "model/ops/delta_rule.h"

namespace sluice {

// Returns the chunked delta rule (see delta_rule.h) in ordinary LibTorch operations, for any device
// and dtype. It computes in float32. A GPU uses it for prefill and learning, and it is the plain
// twin, or reference implementation, of the tuned kernels.
ChunkedDeltaRule::Implementation plain_delta_rule(const SpanLinks& links, const DeltaNetSpec& spec,
                                                  at::Device device);

}  // namespace sluice
