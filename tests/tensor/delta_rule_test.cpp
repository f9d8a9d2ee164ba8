#include "model/ops/delta_rule.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/softplus.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>

#include <cmath>
#include <map>

#include "generation/engine/recurrent_cache.h"
#include "model/spec/working_set.h"
#include "tests/tensor/twins.h"

namespace sluice {
namespace {

// Turns four tensors of random numbers into a layer's inputs. Some heads forget quickly.
DeltaInputs inputs_from(const Tensors& x) {
  const auto type = x[0].scalar_type() == at::kDouble ? at::kDouble : at::kFloat;
  return {x[0], x[1].to(type) * 0.1, -at::softplus(x[2].to(type) - 5), x[3].to(type).sigmoid()};
}

std::vector<Shape> shapes_for(const DeltaNetSpec& spec, std::int64_t tokens) {
  return {{tokens, spec.channels()},
          {spec.conv_taps, spec.channels()},
          {tokens, spec.value_heads},
          {tokens, spec.value_heads}};
}

// The recurrence as its definition has it, one token at a time.
at::Tensor token_by_token(const std::vector<Span>& spans, const DeltaNetSpec& spec,
                          const DeltaInputs& in) {
  const RecurrentStates zeros{
      at::zeros({spec.conv_taps - 1, spec.channels()}, in.qkv.options()),
      at::zeros({spec.value_heads, spec.key_dim, spec.value_dim}, in.qkv.options())};
  const auto unit = [&](const at::Tensor& flat) {
    const at::Tensor heads = flat.view({-1, 1, spec.key_dim});
    return (heads / (heads.square().sum(2, true) + 1e-6).sqrt())
        .repeat_interleave(spec.value_heads / spec.key_heads, 0);
  };
  const Tensors rows = in.qkv.split(1);
  const Tensors decays = in.log_decay.exp().view({-1, spec.value_heads, 1, 1}).unbind();
  const Tensors betas = in.beta.view({-1, spec.value_heads, 1, 1}).unbind();
  std::map<int, RecurrentStates> slots;
  Tensors outputs;
  for (const Span& span : spans) {
    auto [history, memory] = span.state.from ? slots.at(*span.state.from) : zeros;
    for (std::int64_t row = span.first; row < span.first + span.count; ++row) {
      const at::Tensor covered = at::cat({history, rows[row]});
      history = covered.slice(0, 1);
      const Tensors qkv =
          at::silu((covered * in.conv_weight).sum(0))
              .split_with_sizes({spec.key_size(), spec.key_size(), spec.value_size()});
      const at::Tensor k = unit(qkv[1]);
      memory = memory * decays[row];
      memory =
          memory + (k.mT() * betas[row] * (qkv[2].view({-1, 1, spec.value_dim}) - k.bmm(memory)));
      outputs.push_back(unit(qkv[0]).bmm(memory).flatten() / std::sqrt(spec.key_dim));
    }
    if (span.state.to) slots[*span.state.to] = {history, memory};
  }
  return at::stack(outputs);
}

void add_span(std::vector<Span>& spans, std::int64_t count, StateSlots state) {
  spans.push_back({spans.empty() ? 0 : spans.back().first + spans.back().count, count, {}, state});
}

void check_chunks(const std::vector<Span>& spans, const DeltaNetSpec& spec) {
  check_twins(
      shapes_for(spec, spans.back().first + spans.back().count),
      [&](const auto& x) {
        return ChunkedDeltaRule(spans, spec, x[0].device())(inputs_from(x), {}).output;
      },
      [&](const auto& x) { return token_by_token(spans, spec, inputs_from(x)); }, 3);
}

TEST_CASE("the delta rule by chunks, and its gradient, match the recurrence", "[device]") {
  std::vector<Span> spans;
  int slot = 0;
  for (const int prompt : {131, 1, 64}) {
    add_span(spans, prompt, {.to = ++slot});
    for (const int sample : {2, slot == 1 ? 66 : 1}) add_span(spans, sample, {.from = slot});
  }
  check_chunks(spans, GENERATE(DeltaNetSpec{2, 4, 6, 19, 4}, DeltaNetSpec{1, 1, 80, 16, 2}));
}

TEST_CASE("the delta rule's plain form matches the recurrence over several waves", "[device]") {
  const DeltaNetSpec spec{1, 1, 4, 3, 4};
  std::vector<Span> spans;
  add_span(spans, (kMaxDeltaChunks * kDeltaChunkTokens) + 5, {.to = 0});
  for (int sample = 0; sample < kMaxDeltaChunks + 3; ++sample)
    add_span(spans, 1 + (sample % 3), {.from = 0});
  const KernelChoice plain({Kernel::kDeltaRule});
  Tensors x;
  Tensors exact;
  for (const Shape& shape : shapes_for(spec, spans.back().first + spans.back().count)) {
    x.push_back(
        at::randn(shape).to(compute_options(Precision::kFloat32, test_gpu())).requires_grad_());
    exact.push_back(x.back().detach().to(at::kCPU, at::kDouble).requires_grad_());
  }
  const at::Tensor found = ChunkedDeltaRule(spans, spec, x[0].device())(inputs_from(x), {}).output;
  const at::Tensor expected = token_by_token(spans, spec, inputs_from(exact));
  check_close(found, expected, Precision::kFloat32, 3);
  const at::Tensor grad = at::randn(found.sizes());
  found.backward(grad.to(found.device()));
  expected.backward(grad.to(at::kDouble));
  for (std::size_t i = 0; i < x.size(); ++i)
    check_close(x[i].grad(), exact[i].grad(), Precision::kFloat32, 3);
}

TEST_CASE("a server's recurrent states match the recurrence as sequences fork and grow",
          "[device]") {
  const DeltaNetSpec spec = GENERATE(DeltaNetSpec{2, 4, 19, 6, 4}, DeltaNetSpec{1, 2, 128, 128, 2});
  const Precision precision = GENERATE(precisions());
  const Way way(GENERATE(ways()));
  const at::TensorOptions options = compute_options(precision, test_gpu());
  using Step = std::vector<std::pair<int, StateSlots>>;
  const std::vector<Step> steps{{{70, {.to = 3}}, {1, {.to = 0}}},
                                {{2, {3, 3}}, {1, {0, 0}}},
                                {{1, {3, 1}}, {5, {3, 2}}, {1, {0, 0}}},
                                {{1, {2, 2}}, {1, {1, 1}}, {1, {3, 0}}}};
  std::vector<Span> all;
  for (const Step& step : steps) {
    for (const auto& [count, state] : step) add_span(all, count, state);
  }
  Tensors x;
  Tensors exact;
  for (const Shape& shape : shapes_for(spec, all.back().first + all.back().count)) {
    x.push_back(at::randn(shape).mul(3).to(options));
    exact.push_back(x.back().to(at::kCPU, at::kDouble));
  }

  RecurrentCache cache(spec, /*layers=*/2, /*slots=*/4, options);
  Tensors outputs;
  std::int64_t done = 0;
  for (const Step& step : steps) {
    std::vector<Span> spans;
    for (const auto& [count, state] : step) add_span(spans, count, state);
    const std::int64_t tokens = spans.back().first + spans.back().count;
    const auto rows = [&](const at::Tensor& whole) { return whole.narrow(0, done, tokens); };
    cache.begin(spans);
    outputs.push_back(cache(1, inputs_from({rows(x[0]), x[1], rows(x[2]), rows(x[3])})));
    done += tokens;
  }
  check_close(at::cat(outputs), token_by_token(all, spec, inputs_from(exact)), precision, 3);
}

}  // namespace
}  // namespace sluice
