#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/silu.h>

#include "model/layers/decoder.h"
#include "model/ops/functional.h"
#include "model/ops/grouped_linear.h"
#include "model/ops/matmul.h"
#include "model/ops/token_distribution.h"
#include "tests/support/model_shape.h"
#include "tests/tensor/twins.h"

namespace sluice {
namespace {

at::Tensor plain_norm(const at::Tensor& x, const at::Tensor& weight) {
  return x * (x * x).mean(-1, /*keepdim=*/true).add(1e-5).rsqrt() * weight;
}

TEST_CASE("products match at::mm, in any shape and either way round", "[device]") {
  using Sizes = std::array<std::int64_t, 3>;
  const auto [rows, depth, columns] =
      GENERATE(Sizes{1, 1, 1}, Sizes{1, 250, 301}, Sizes{5, 7, 3}, Sizes{17, 2, 1},
               Sizes{37, 250, 301}, Sizes{64, 576, 200}, Sizes{96, 64, 97}, Sizes{131, 1001, 130},
               Sizes{2000, 600, 20}, Sizes{130, 3200, 70}, Sizes{130, 40, 4001});
  const Precision precision = GENERATE(precisions());
  const Way way(GENERATE(ways()));
  const at::TensorOptions options = compute_options(precision, test_gpu());
  const auto either_way = [&](std::int64_t height, std::int64_t width) {
    return std::array{at::randn({height, width}, options), at::randn({width, height}, options).t()};
  };
  for (const at::Tensor& left : either_way(rows, depth)) {
    for (const at::Tensor& right : either_way(depth, columns)) {
      const at::Tensor exact = left.to(at::kCPU, at::kDouble).mm(right.to(at::kCPU, at::kDouble));
      check_close(ops::matmul(left, right), exact, precision);
      // A GPU's tensor cores cut their sums off, where a CPU rounds them.
      check_close(ops::matmul_float32(left, right), exact, Precision::kFloat32,
                  test_gpu() ? 10 : 1);
      const at::Tensor sum = exact.to(options.dtype(at::kFloat));
      ops::add_matmul(sum, left, right);
      check_close(sum, exact.mul(2), precision);
    }
  }
}

TEST_CASE("logits from bfloat16 are not rounded to it", "[device]") {
  const at::TensorOptions options = compute_options(Precision::kBfloat16, test_gpu());
  ModelShape model;
  model.vocabulary = 1;
  model.layers = 0;
  model.hidden = 2;
  const Layout layout(model.spec());
  const ReplicatedParams weights(layout, at::ones({layout.size}, options));
  const at::Tensor normed = to_tensor(std::vector{20.0F, 0.03125F}, options.device()).to(options);
  CHECK(logits_of(model.spec(), normed.unsqueeze(0), weights.gather_head()).item<double>() ==
        20.03125);
}

TEST_CASE("a projection matches at::linear, and adds to its sum", "[device]") {
  at::Tensor weight;
  at::Tensor sum;
  const at::Tensor matrix = at::randn({30, 50}).to(at::kBFloat16).to(at::kDouble);
  check_twins(
      {{GENERATE(1, 37, 200), 50}, {30}},
      [&](const auto& x) {
        weight = matrix.detach().to(x[0].options());
        sum = weight.new_zeros(weight.sizes(), at::kFloat);
        return ops::linear(x[0], {weight, x[1], sum});
      },
      [&](const auto& x) {
        at::Tensor output = at::linear(x[0], matrix, x[1]);
        output.register_hook([&, input = x[0].detach()](const at::Tensor& grad) {
          check_close(sum, grad.t().mm(input), Precision::kBfloat16);
        });
        return output;
      });
}

TEST_CASE("the norm matches its plain twin", "[device]") {
  const std::int64_t width = GENERATE(5, 576, 5000);
  check_twins(
      {{70, 2, width}, {width}}, [](const auto& x) { return ops::rms_norm(x[0], x[1], {1e-5}); },
      [](const auto& x) { return plain_norm(x[0], x[1]); });
}

TEST_CASE("a zero-centred norm multiplies by one plus its weight", "[device]") {
  check_twins(
      {{70, 37}, {37}}, [](const auto& x) { return ops::rms_norm(x[0], x[1], {1e-5, true}); },
      [](const auto& x) { return plain_norm(x[0], x[1] + 1); });
}

TEST_CASE("a partial rotation leaves the rest of each head as it is", "[device]") {
  const at::Tensor angles = at::randn({9, 4});
  check_twins(
      {{9, 3, 30}},
      [&](const auto& x) {
        const at::Tensor there = angles.to(x[0].device());
        return ops::rotate(x[0], there.cos(), there.sin());
      },
      [&](const auto& x) {
        const auto parts = x[0].split_with_sizes({4, 4, 22}, -1);
        const at::Tensor cos = angles.cos().unsqueeze(1);
        const at::Tensor sin = angles.sin().unsqueeze(1);
        return at::cat(
            {(parts[0] * cos) - (parts[1] * sin), (parts[1] * cos) + (parts[0] * sin), parts[2]},
            -1);
      });
}

TEST_CASE("the gating by GELU matches LibTorch's tanh form, also far from zero", "[device]") {
  const int scale = GENERATE(1, 64);
  check_twins(
      {{70, 202}},
      [=](const auto& x) { return ops::swiglu(x[0].mul(scale), Activation::kGeluTanh); },
      [=](const auto& x) {
        const auto halves = x[0].mul(scale).chunk(2, 1);
        return at::gelu(halves[0], "tanh") * halves[1];
      });
}

TEST_CASE("a grouped matmul matches one matmul for each expert, and adds to its sums", "[device]") {
  const auto [outputs, inputs] =
      GENERATE(std::pair(48L, 72L), std::pair(6L, 10L), std::pair(7L, 9L));
  const std::vector ends{0, 1, 1, 20, 170, 170};
  const at::Tensor matrices = at::randn({6, outputs, inputs}).to(at::kBFloat16).to(at::kDouble);
  at::Tensor sums;
  check_twins(
      {{ends.back(), inputs}},
      [&](const auto& x) {
        const at::Tensor weight = matrices.to(x[0].options());
        sums = weight.new_ones(weight.sizes(), at::kFloat);
        return ops::grouped_linear(x[0], {weight, {}, sums},
                                   ops::ExpertRows(to_tensor(ends, x[0].device())));
      },
      [&](const auto& x) {
        std::vector<at::Tensor> parts;
        for (int expert = 0, first = 0; expert < 6; first = ends[expert++]) {
          const at::Tensor rows = x[0].slice(0, first, ends[expert]);
          parts.push_back(rows.mm(matrices[expert].t()));
          parts.back().register_hook(
              [&sums, expert, input = rows.detach()](const at::Tensor& grad) {
                check_close(sums[expert], grad.t().mm(input) + 1, Precision::kBfloat16);
              });
        }
        return at::cat(parts);
      });
}

TEST_CASE("the rotation matches its plain twin", "[device]") {
  const at::Tensor angles = at::randn({90, GENERATE(3, 64)});
  check_twins(
      {{90, 5, 2 * angles.size(1)}},
      [&](const auto& x) {
        const at::Tensor there = angles.to(x[0].device());
        return ops::rotate(x[0].narrow(1, 1, 3), there.cos(), there.sin());
      },
      [&](const auto& x) {
        const auto halves = x[0].narrow(1, 1, 3).chunk(2, -1);
        const at::Tensor cos = angles.cos().unsqueeze(1);
        const at::Tensor sin = angles.sin().unsqueeze(1);
        return at::cat(
            {(halves[0] * cos) - (halves[1] * sin), (halves[1] * cos) + (halves[0] * sin)}, -1);
      });
}

TEST_CASE("SwiGLU matches its plain twin, also far from zero", "[device]") {
  const int scale = GENERATE(1, 64);
  check_twins(
      {{70, GENERATE(6, 1000)}}, [=](const auto& x) { return ops::swiglu(x[0].mul(scale)); },
      [=](const auto& x) {
        const auto halves = x[0].mul(scale).chunk(2, 1);
        return at::silu(halves[0]) * halves[1];
      });
}

TEST_CASE("the policy's log-probs and their gradient match log_softmax", "[device]") {
  const Precision precision = GENERATE(precisions());
  const Way way(GENERATE(ways()));
  const std::int64_t vocabulary = GENERATE(3, 128, 50'001);
  const at::TensorOptions options = compute_options(precision, test_gpu());
  const at::TensorOptions floats = options.dtype(at::kFloat);
  const at::Tensor logits = at::randn({9, vocabulary}, floats).mul(5);
  const at::Tensor temperatures = at::rand({9, 1}, floats).add(0.5);
  const at::Tensor targets = at::randint(vocabulary, {9, 1}, options.dtype(at::kLong));
  const at::Tensor grads = at::randn({9, 1}, floats);

  const at::Tensor exact = logits.to(at::kDouble).requires_grad_();
  const at::Tensor expected = exact.div(temperatures).log_softmax(1).gather(1, targets);
  expected.backward(grads);
  check_close(TokenDistribution(logits, temperatures, 128).logprobs(targets), expected,
              Precision::kFloat32);
  TokenDistribution policy(logits, temperatures);
  check_close(policy.logprobs(targets), expected, Precision::kFloat32);
  check_close(std::move(policy).backward(options.dtype().toScalarType(), targets, grads),
              exact.grad(), precision);
}

TEST_CASE("the policy's entropy and its gradient match the plain sum", "[device]") {
  const Precision precision = GENERATE(precisions());
  const Way way(GENERATE(ways()));
  const at::TensorOptions options = compute_options(precision, test_gpu());
  const at::TensorOptions floats = options.dtype(at::kFloat);
  const at::Tensor logits = at::randn({9, GENERATE(3, 50'001)}, floats).mul(3);
  const at::Tensor temperatures = at::rand({9, 1}, floats).add(0.5);
  const at::Tensor targets = at::randint(3, {9, 1}, options.dtype(at::kLong));
  const at::Tensor grads = at::randn({2, 9}, floats);

  const at::Tensor exact = logits.to(at::kDouble).requires_grad_();
  const at::Tensor logprobs = exact.div(temperatures).log_softmax(1);
  const at::Tensor entropies = -(logprobs.exp() * logprobs).sum(1);
  (logprobs.gather(1, targets).squeeze(1) * grads[0] + entropies * grads[1]).sum().backward();
  TokenDistribution policy(logits, temperatures);
  check_close(policy.entropies(), entropies, Precision::kFloat32);
  check_close(
      std::move(policy).backward(options.dtype().toScalarType(), targets, grads[0], grads[1]),
      exact.grad(), precision);
}

}  // namespace
}  // namespace sluice
