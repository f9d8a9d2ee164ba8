#include "model/ops/delta_rule.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

#include "kernels/choice.h"
#include "model/ops/cpu/delta_rule.h"
#include "model/ops/plain_delta_rule.h"
#include "model/tensors/tensors.h"

namespace sluice {
namespace {

ChunkedDeltaRule::Implementation delta_rule_on_cpu(const SpanLinks& links,
                                                   const DeltaNetSpec& spec) {
  return [rule = std::make_shared<const cpu::DeltaRule>(links, spec)](const Tensors& inputs) {
    const auto written = std::make_shared<at::Tensor>();
    const auto forward = [&] {
      Tensors outputs = rule->forward(inputs);
      // If the output's own backward function held the output, neither would ever be freed.
      *written = outputs[1].detach();
      return outputs;
    };
    return differentiable_outputs(inputs, forward, [=](const Tensors& x, const Tensors& gradients) {
      return rule->backward(x, *written, gradients);
    });
  };
}

}  // namespace

RecurrentStates empty_states(const DeltaNetSpec& spec, std::int64_t count,
                             const at::TensorOptions& options) {
  return {at::empty({count, spec.conv_taps - 1, spec.channels()}, options),
          at::empty({count, spec.value_heads, spec.key_dim, spec.value_dim},
                    options.dtype(at::kFloat))};
}

ChunkedDeltaRule::ChunkedDeltaRule(std::span<const Span> spans, const DeltaNetSpec& spec,
                                   at::Device device)
    : ChunkedDeltaRule(SpanLinks(spans, spec.conv_taps), spec, device) {}

ChunkedDeltaRule::ChunkedDeltaRule(const SpanLinks& links, const DeltaNetSpec& spec,
                                   at::Device device)
    : spec_(spec),
      read_slots_(to_tensor(links.read, device)),
      written_slots_(to_tensor(links.written, device)),
      history_rows_(to_tensor(links.history_rows, device)),
      implementation_(device.is_cpu() && is_enabled(Kernel::kDeltaRule)
                          ? delta_rule_on_cpu(links, spec)
                          : plain_delta_rule(links, spec, device)) {}

ChunkedDeltaRule::Result ChunkedDeltaRule::operator()(const DeltaInputs& inputs,
                                                      const RecurrentStates& stored) const {
  const at::TensorOptions options = inputs.qkv.options();
  const RecurrentStates read = read_slots_.numel() == 0
                                   ? empty_states(spec_, 0, options)
                                   : RecurrentStates{stored.history.index_select(0, read_slots_),
                                                     stored.memory.index_select(0, read_slots_)};
  const at::Tensor rows =
      at::cat({at::zeros({1, spec_.channels()}, options), read.history.flatten(0, 1), inputs.qkv});
  const Tensors results =
      implementation_({rows, inputs.conv_weight, inputs.log_decay, inputs.beta, read.memory});
  const at::Tensor history =
      rows.index_select(0, history_rows_)
          .view({written_slots_.numel(), spec_.conv_taps - 1, spec_.channels()});
  return {results[0], {history, results[1]}};
}

}  // namespace sluice
