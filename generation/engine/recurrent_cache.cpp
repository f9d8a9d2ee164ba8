#include "generation/engine/recurrent_cache.h"

#include <ATen/ops/empty.h>

#include "model/ops/determinism.h"
#include "model/ops/rows.h"
#include "model/spec/working_set.h"
#include "model/tensors/tensors.h"

namespace sluice {

RecurrentCache::RecurrentCache(const DeltaNetSpec& spec, int layers, int slots,
                               const at::TensorOptions& options)
    : spec_(spec), spare_slot_(slots), decode_buffer_(3 * kMaxGraphBatch, options.device()) {
  if (!options.device().is_cpu()) ++slots;
  const RecurrentStates all = empty_states(spec, std::int64_t{layers} * slots, options);
  for (std::int64_t layer = 0; layer < layers; ++layer)
    layers_.push_back(
        {all.history.narrow(0, layer * slots, slots), all.memory.narrow(0, layer * slots, slots)});
}

void RecurrentCache::plan_steps(std::span<const Span> spans) {
  std::vector<std::vector<std::int32_t>> steps;
  for (const Span& span : spans) {
    const auto [from, to] = span.state;
    INVARIANT(to.has_value());
    for (const RecurrentStates& states : layers_) {
      if (from) break;
      states.history[*to].zero_();
      states.memory[*to].zero_();
    }
    steps.resize(std::max<std::size_t>(steps.size(), span.count));
    for (std::int64_t i = 0; i < span.count; ++i)
      steps[i].insert(steps[i].end(), {static_cast<std::int32_t>(span.first + i),
                                       i == 0 ? from.value_or(*to) : *to, *to});
  }
  steps_.clear();
  for (const auto& step : steps)
    steps_.push_back(to_tensor(step, layers_.front().memory.device()).view({-1, 3}));
}

void RecurrentCache::begin(std::span<const Span> spans) {
  others_.reset();
  if (is_batch_invariant()) return plan_steps(spans);
  const at::Device device = layers_.front().memory.device();
  std::vector<std::int32_t> decodes;
  SpanSubset others;
  for (const Span& span : spans) {
    const auto [from, to] = span.state;
    if (span.count == 1 && from && to && is_enabled(Kernel::kDeltaRule)) {
      decodes.insert(decodes.end(), {static_cast<std::int32_t>(span.first), *from, *to});
    } else {
      others.add({span.first, span.count, {}, span.state});
    }
  }
  steps_.clear();
  if (!decodes.empty()) steps_.push_back(decode_buffer_.upload(decodes).view({-1, 3}));
  if (others.spans.empty()) return;
  others_.emplace(others.spans, spec_, device);
  other_rows_ = to_tensor(others.rows, device);
}

at::Tensor RecurrentCache::operator()(int layer, const DeltaInputs& inputs) const {
  const RecurrentStates& states = layers_[layer];
  if (others_ && steps_.empty()) return prefill(*others_, states, inputs);
  at::Tensor output = at::empty({inputs.qkv.size(0), spec_.value_size()}, inputs.qkv.options());
  for (const at::Tensor& sequences : steps_) decode(sequences, states, inputs, output);
  if (!others_) return output;
  const auto of_others = [&](const at::Tensor& all) { return all.index_select(0, other_rows_); };
  const DeltaInputs others{of_others(inputs.qkv), inputs.conv_weight, of_others(inputs.log_decay),
                           of_others(inputs.beta)};
  return output.index_copy_(0, other_rows_, prefill(*others_, states, others));
}

void RecurrentCache::decode(const at::Tensor& sequences, const RecurrentStates& states,
                            const DeltaInputs& inputs, const at::Tensor& output) const {
  const std::int64_t count = sequences.size(0);
  const std::int64_t heads = count * spec_.value_heads;
  const auto* rows = memory_of<kernels::DecodedState>(sequences).data();
  const at::Tensor convolved = at::empty({count, spec_.channels()}, inputs.beta.options());
  run_rows(kernels::ConvStep{rows, matrix_of(inputs.qkv), matrix_of(inputs.conv_weight),
                             matrix_of(states.history), matrix_of(convolved),
                             static_cast<int>(spec_.channels()), static_cast<int>(spec_.conv_taps)},
           count, spec_.channels(), inputs.qkv);

  const at::Tensor scratch = at::empty({heads, spec_.value_dim}, inputs.beta.options());
  // On a GPU, this width gives each column of the memory a thread of its own.
  constexpr std::int64_t kWidthOfAColumn = 8;
  run_rows(kernels::DeltaStep{rows, matrix_of(convolved), matrix_of(inputs.log_decay),
                              matrix_of(inputs.beta), matrix_of(states.memory), matrix_of(scratch),
                              matrix_of(output), static_cast<int>(spec_.key_heads),
                              static_cast<int>(spec_.value_heads), static_cast<int>(spec_.key_dim),
                              static_cast<int>(spec_.value_dim)},
           heads, kWidthOfAColumn * spec_.value_dim, output);
}

at::Tensor RecurrentCache::prefill(const ChunkedDeltaRule& rule, const RecurrentStates& states,
                                   const DeltaInputs& inputs) {
  const auto [output, written] = rule(inputs, states);
  states.history.index_copy_(0, rule.written_slots(), written.history);
  states.memory.index_copy_(0, rule.written_slots(), written.memory);
  return output;
}

}  // namespace sluice
