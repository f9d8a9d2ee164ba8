#include "model/attention.h"

#include <ATen/Context.h>
#include <ATen/ops/zeros.h>

#include <numeric>
#include <random>

#include "generation/paged_attention.h"
#include "model/cpu/tiles.h"
#include "model/packed_spans.h"
#include "model/padded_attention.h"
#include "tests/support/cuda_on_cpu.h"
#include "tests/tensor/twins.h"
// After cuda_on_cpu.h.
#include "gpu/decode_kernel.h"

namespace sluice {
namespace {

// Spans of (new tokens, context), scattered over a cache. They share no place.
struct Problem {
  static constexpr int kSlots = 1024;

  Problem(const std::vector<std::pair<int, int>>& spans, int head_size, int sharers,
          Precision precision)
      : options(compute_options(precision, test_gpu())),
        tolerance(precision == Precision::kFloat32 ? 2e-5 : 4e-2) {
    std::vector<std::int64_t> slots(kSlots);
    std::iota(slots.begin(), slots.end(), 0);
    std::ranges::shuffle(slots, std::mt19937(head_size));
    auto next = slots.begin();
    for (const auto& [count, context] : spans) {
      batch.add(std::vector(count, 0), {next, next + context});
      next += context;
      new_slots.insert(new_slots.end(), next - count, next);
    }
    at::manual_seed(head_size);
    queries = at::randn({batch.size(), 2L * sharers, head_size}, options);
    keys = at::randn({kSlots, 2, head_size}, options);
    values = at::randn(keys.sizes(), options);
  }

  // The twin, in float32 on the CPU.
  [[nodiscard]] at::Tensor plain() const {
    const auto exact = [](const at::Tensor& tensor) { return tensor.to(at::kCPU, at::kFloat); };
    return PaddedAttention(batch.spans, at::kFloat)(exact(queries), exact(keys), exact(values));
  }

  at::TensorOptions options;
  double tolerance;
  TokenBatch batch;
  std::vector<std::int64_t> new_slots;
  at::Tensor queries;
  at::Tensor keys;
  at::Tensor values;
};

TEST_CASE("paged attention, with its decode kernel, matches plain attention", "[device]") {
  const Problem problem({{1, 1}, {1, 2}, {5, 5}, {1, 17}, {1, 128}, {7, 40}, {1, 129}, {1, 300}},
                        GENERATE(2, 20, 64, 128, 256), GENERATE(1, 3, 14), GENERATE(precisions()));
  const at::Tensor slots = to_tensor(problem.new_slots, problem.options.device());
  Architecture model{};
  model.layers = 1;
  model.kv_heads = 2;
  model.head_size = static_cast<int>(problem.keys.size(2));
  const auto cache_of = [&](const at::Tensor& all) {
    return empty_cache(model, Problem::kSlots, problem.options)[0].copy_(all).index_fill_(0, slots,
                                                                                          0);
  };
  const at::Tensor output = PagedAttention(problem.batch, model.head_size, problem.options)(
      problem.queries, problem.keys.index_select(0, slots), problem.values.index_select(0, slots),
      cache_of(problem.keys), cache_of(problem.values));
  CHECK(largest_difference(output, problem.plain()) < problem.tolerance);
}

TEST_CASE("span attention and its gradient match plain attention", "[device]") {
  const Problem problem({{9, 9}, {1, 10}, {30, 39}, {200, 209}, {1, 1}}, GENERATE(20, 64, 128),
                        GENERATE(1, 3), GENERATE(precisions()));
  const std::vector inputs{problem.queries.requires_grad_(), problem.keys.requires_grad_(),
                           problem.values.requires_grad_()};
  const at::Tensor output =
      span_attention(problem.batch.spans, problem.keys.size(2), problem.options)(
          problem.queries, problem.keys, problem.values);
  const at::Tensor plain = problem.plain();
  CHECK(largest_difference(output, plain) < problem.tolerance);

  const at::Tensor slope = at::randn(plain.sizes());
  const auto found = torch::autograd::grad({output}, inputs, {slope.to(problem.options)});
  const auto expected = torch::autograd::grad({plain}, inputs, {slope});
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto scale = expected[i].abs().max().item<double>();
    CHECK(largest_difference(found[i], expected[i]) < problem.tolerance * scale);
  }
}

TEST_CASE("the CUDA decode kernel's text, on a CPU's threads, matches plain attention") {
  const Precision precision = GENERATE(precisions());
  const Problem problem({{1, 1}, {1, 128}, {1, 300}}, GENERATE(8, 128), 2, precision);
  const at::Tensor output = at::zeros(problem.queries.sizes(), problem.options);
  const PackedSpans packed(problem.batch.spans, at::kCPU);
  const gpu::DecodeProblem work =
      packed.decode_problem(problem.queries, problem.keys, problem.values, output);
  const auto kernel = precision == Precision::kFloat32 ? gpu::decode_kernel_for<float>(work)
                                                       : gpu::decode_kernel_for<at::BFloat16>(work);
  REQUIRE(kernel.heads_at_once == 2);
  gpu::launch_on_cpu({3, 2}, gpu::kThreads, [&] { kernel.run(work); });
  CHECK(largest_difference(output, problem.plain()) < problem.tolerance);
}

TEST_CASE("packed spans say where each span's tokens and context are") {
  TokenBatch batch;
  batch.add(std::vector{0, 0}, {4, 5});
  batch.add(std::vector{0}, {4, 5, 9});
  const PackedSpans packed(batch.spans, at::kCPU);
  CHECK(to_vector<int>(packed.query_bounds) == std::vector{0, 2, 3});
  CHECK(to_vector<int>(packed.context_bounds) == std::vector{0, 2, 5});
  CHECK(to_vector<int>(packed.context_rows) == std::vector{4, 5, 4, 5, 9});
  CHECK((packed.most_queries == 2 && packed.longest_context == 3));
}

TEST_CASE("attention over shared prompts matches plain attention") {
  TokenBatch batch;
  for (const int prompt_length : {37, 1, 16}) {
    std::vector<std::int64_t> prompt(prompt_length);
    std::iota(prompt.begin(), prompt.end(), batch.size());
    batch.add(std::vector(prompt_length, 0), prompt);
    for (const int length : {1, 20, 5, 33}) {
      std::vector<std::int64_t> context = prompt;
      for (int i = 0; i < length; ++i) context.push_back(batch.size() + i);
      batch.add(std::vector(length, 0), context);
    }
  }
  const std::int64_t size = GENERATE(8, 80);
  const std::int64_t tokens = batch.size();
  check_twins(
      {{tokens, 6, size}, {tokens, 2, size}, {tokens, 2, size}},
      [&](const auto& x) {
        return span_attention(batch.spans, size, x[0].options())(x[0], x[1], x[2]);
      },
      [&](const auto& x) { return PaddedAttention(batch.spans, at::kDouble)(x[0], x[1], x[2]); });
}

TEST_CASE("attention over decode steps whose contexts begin alike matches plain attention") {
  std::mt19937 random(GENERATE(range(0, 6)));
  const auto one_of = [&](const std::vector<int>& all) { return all[random() % all.size()]; };
  std::int64_t slots = 0;
  const auto longer = [&](std::vector<std::int64_t> context, int count) {
    for (int i = 0; i < count; ++i) context.push_back(slots++);
    return context;
  };
  TokenBatch batch;
  const auto system = longer({}, one_of({0, 16, 21}));
  for (int group = 0; group < 6; ++group) {
    const auto prompt = longer(system, one_of({11, 16, 27, 32, 70}));
    if (group % 2 == 0) batch.add(std::vector(one_of({1, 3}), 0), prompt);
    for (int left = one_of({1, 2, 8, 19}); left > 0; --left)
      batch.add(std::vector(one_of({1, 1, 1, 2}), 0), longer(prompt, one_of({2, 5, 16, 33})));
  }
  const cpu::Tiles tiles(batch.spans);
  const auto bundles = [](std::span<const cpu::Tile> run) {
    return cpu::first_bundle(run).common > 0;
  };
  REQUIRE(std::ranges::any_of(tiles.runs(2), bundles));
  check_twins(
      {{batch.size(), 6, 24}, {slots, 2, 24}, {slots, 2, 24}},
      [&](const auto& x) {
        return span_attention(batch.spans, 24, x[0].options())(x[0], x[1], x[2]);
      },
      [&](const auto& x) { return PaddedAttention(batch.spans, at::kDouble)(x[0], x[1], x[2]); });
}

}  // namespace
}  // namespace sluice
