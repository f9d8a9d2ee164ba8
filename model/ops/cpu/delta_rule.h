#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "model/spec/layer_spec.h"
#include "model/spec/span_links.h"

namespace sluice::cpu {

// The chunked delta rule with its convolution, on a CPU. A chunk of one head stays in a core's
// cache from its convolution to its output. The tensors are those of an implementation in
// model/ops/delta_rule.h.
class DeltaRule {
 public:
  DeltaRule(const SpanLinks& links, const DeltaNetSpec& spec);

  [[nodiscard]] std::vector<at::Tensor> forward(const std::vector<at::Tensor>& inputs) const;
  // Takes the memories that `forward` wrote and the gradients of its outputs, and returns the
  // gradients of its inputs.
  [[nodiscard]] std::vector<at::Tensor> backward(const std::vector<at::Tensor>& inputs,
                                                 const at::Tensor& written,
                                                 const std::vector<at::Tensor>& gradients) const;

 private:
  SpanLinks links_;
  DeltaNetSpec spec_;
  // A tree is the spans that descend from one state or one sequence's start, such as a prompt and
  // its samples, in the batch's order. Trees share nothing, so they run in parallel.
  std::vector<std::vector<SpanLinks::Link>> trees_;
};

}  // namespace sluice::cpu
