#include <ATen/Context.h>
#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/full.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/zeros.h>

#include <cmath>
#include <limits>

#include "generation/engine/sampler.h"
#include "learner/loss/objective.h"
#include "learner/trainer/adamw.h"
#include "model/ops/token_distribution.h"
#include "model/tensors/tensors.h"
#include "runtime/base/random.h"
#include "tests/tensor/twins.h"

namespace sluice {
namespace {

at::Tensor floats(const std::vector<float>& values) { return to_tensor(values, at::kCPU); }
at::Tensor uniforms(const std::vector<double>& values) {
  return to_tensor(values, at::kCPU).view({-1, 2});
}

TEST_CASE("logits [2, 1, 0] at temperature 0.5 give token 0 the log-prob -0.1429") {
  const at::Tensor logits = floats({2, 1, 0}).view({1, 3});
  const at::Tensor drawn = sample(logits, floats({0.5}), uniforms({0, 0}));
  const at::Tensor learners =
      TokenDistribution(logits, floats({0.5})).logprobs(drawn.narrow(1, 0, 1).to(at::kLong));
  CHECK_THAT(learners.item<double>(), near(-0.1429, 1e-4));
  CHECK(drawn[0][0].item<int>() == 0);
  CHECK_THAT(drawn[0][1].item<double>(), near(-0.1429, 1e-4));
}

TEST_CASE("tokens are drawn as often as they are likely, and impossible ones never") {
  constexpr int kDraws = 20'000;
  const std::vector<std::pair<int, double>> likely{{1, 0.5}, {127, 0.1}, {128, 0.15}, {298, 0.25}};
  std::vector<float> logits(300, -std::numeric_limits<float>::infinity());
  for (const auto& [token, chance] : likely) logits[token] = static_cast<float>(std::log(chance));
  std::vector<double> rolls{0, 0, 1 - 0x1p-53, 1 - 0x1p-53};
  while (std::ssize(rolls) < 2L * kDraws) rolls.push_back(random_fraction({std::ssize(rolls)}));

  const Way way(GENERATE(ways()));
  const at::Tensor drawn = sample(floats(logits).repeat({kDraws, 1}), floats({1}), uniforms(rolls));
  int total = 0;
  for (const auto& [token, chance] : likely) {
    const int count = drawn.select(1, 0).eq(token).sum().item<int>();
    CHECK_THAT(count, near(chance * kDraws, 0.012 * kDraws));
    total += count;
  }
  CHECK(total == kDraws);
}

TEST_CASE("one logit that is not finite makes the drawn token's log-prob so too") {
  std::vector<float> logits(300);
  logits[GENERATE(0, 130, 299)] = GENERATE(NAN, INFINITY);
  const Way way(GENERATE(ways()));
  const at::Tensor drawn = sample(floats(logits).repeat({2, 1}), floats({1, 0}).unsqueeze(1),
                                  uniforms({0.5, 0.5, 0, 0}));
  CHECK(!drawn.select(1, 1).isfinite().any().item<bool>());
  CHECK(drawn.select(1, 0).clamp(0, 299).equal(drawn.select(1, 0)));
}

TEST_CASE("the sampling kernel draws the tokens that its twin draws") {
  at::manual_seed(1);
  const at::Tensor logits = at::randn({500, GENERATE(7, 128, 1000)}).mul(3);
  const at::Tensor temperatures = floats({0, 0.5, 1, 1, 2}).repeat(100).unsqueeze(1);
  const at::Tensor rolls = logits.narrow(1, 0, 2).to(at::kDouble).uniform_();
  const at::Tensor found = sample(logits, temperatures, rolls);
  const KernelChoice twin({Kernel::kSampling});
  CHECK(largest_difference(found, sample(logits, temperatures, rolls)) < 1e-5);
}

TEST_CASE("the objective and its gradient match a scalar loop") {
  const Objective options{.kl_coef = 0.3};
  std::vector<std::vector<float>> columns(5);
  for (int token = 0; token < 200; ++token) {
    for (int i = 0; i < 5; ++i) {
      columns[i].push_back(static_cast<float>((3 * random_fraction({token, i})) - 1.5));
    }
  }
  const TokenScores scores{floats(columns[0]).requires_grad_(), floats(columns[1]),
                           floats(columns[2]), floats(columns[3]), floats(columns[4])};
  const TokenLosses losses = token_losses(scores, options);
  losses.loss.sum().backward();
  REQUIRE(losses.dropped.any().item<bool>());

  for (int token = 0; token < 200; ++token) {
    const auto loss_at = [&](double current) {
      const double weight = std::exp(columns[1][token] - columns[2][token]);
      const double ratio = std::exp(current - columns[1][token]);
      const double drift = current - columns[3][token];
      const double advantage = columns[4][token];
      const double clipped = std::max(-advantage * ratio, -advantage * std::clamp(ratio, 0.8, 1.2));
      return (weight > 5 ? 0 : weight * clipped) + (0.3 * (std::exp(-drift) + drift - 1));
    };
    const double current = columns[0][token];
    REQUIRE_THAT(losses.loss[token].item<double>(), near(loss_at(current), 1e-4));
    REQUIRE_THAT(scores.current.grad()[token].item<double>(),
                 near((loss_at(current + 1e-6) - loss_at(current - 1e-6)) / 2e-6, 1e-4));
  }
}

TEST_CASE("a token with old log-prob -100 and new -1 is masked, and all stays finite") {
  const TokenScores scores{
      floats({-1, -1}).requires_grad_(), floats({-1, -1}), floats({-100, -1}), {}, floats({1, 1})};
  const at::Tensor loss = token_losses(scores, {}).loss.sum();
  loss.backward();
  CHECK(loss.item<double>() == -1);
  CHECK(scores.current.grad().equal(floats({0, -1})));
}

TEST_CASE("a thousand steps too small for bfloat16 add up in the master weight") {
  const at::Tensor master = floats({1});
  AdamW optimizer({{master, 1}}, {});
  for (int step = 0; step < 1000; ++step) optimizer.step({floats({1})}, 1, 1, 1e-6);
  CHECK_THAT(master.item<double>(), near(0.999, 2e-5));
}

TEST_CASE("AdamW divides, clips, and decays only the matrices") {
  const at::Tensor master = floats({1, 1});
  AdamW optimizer({{master, 1}}, {.weight_decay = 0.5, .epsilon = 0.2});
  optimizer.step({floats({30, 40})}, 10, 5, 0.1);
  CHECK_THAT(master[0].item<double>(), near(0.95 - (0.1 * 0.6 / (0.6 + 0.2)), 1e-6));
  CHECK_THAT(master[1].item<double>(), near(1 - (0.1 * 0.8 / (0.8 + 0.2)), 1e-6));
}

TEST_CASE("AdamW's one pass is LibTorch's, rounds the weights and clears the gradient",
          "[device]") {
  constexpr std::int64_t kSize = 5000;
  const Way way(GENERATE(ways()));
  const at::TensorOptions options = compute_options(Precision::kFloat32, test_gpu());
  at::manual_seed(1);
  const at::Tensor twin = at::randn({kSize}).to(at::kBFloat16).to(at::kFloat);
  const at::Tensor first = at::zeros({kSize});
  const at::Tensor second = at::zeros({kSize});
  const at::Tensor working = twin.to(options.dtype(at::kBFloat16));
  const OptimizerOptions settings{.weight_decay = 0.1};
  AdamW optimizer({{working, kSize}}, settings, /*offload=*/GENERATE(false, true));
  optimizer.copy_weights_to_master();
  const auto& [master, first_moment, second_moment] = optimizer.state()[0];
  for (int step = 1; step <= 20; ++step) {
    const at::Tensor gradient = at::randn({kSize});
    const at::Tensor sum = gradient.mul(4).to(options);
    optimizer.step({sum}, 4, 0, 0.01);
    at::_fused_adamw_(twin, gradient, first, second, {}, at::full({}, step, at::kFloat), 0.01,
                      settings.beta1, settings.beta2, settings.weight_decay, settings.epsilon,
                      /*amsgrad=*/false, /*maximize=*/false);
    REQUIRE_FALSE(sum.any().item<bool>());
  }
  CHECK(master.cpu().allclose(twin, 1e-5, 1e-6));
  CHECK(second_moment.cpu().allclose(second, 1e-5, 0));
  CHECK(working.cpu().equal(master.cpu().to(at::kBFloat16)));
}

TEST_CASE("AdamW goes back to its last backup", "[device]") {
  const at::TensorOptions options = compute_options(Precision::kFloat32, test_gpu());
  const at::Tensor master = at::randn({100}).to(options);
  const at::Tensor gradient = at::randn({100}).to(options);
  AdamW optimizer({{master, 100}}, {}, /*offload=*/GENERATE(false, true));
  optimizer.copy_weights_to_master();
  const auto step = [&] {
    optimizer.step({gradient.clone()}, 1, 0, 0.1);
    return master.clone();
  };
  for (int round = 0; round < 2; ++round) {
    optimizer.back_up();
    const at::Tensor expected = step();
    optimizer.restore();
    CHECK(step().equal(expected));
  }
}

TEST_CASE("the norm of a large gradient is accurate") {
  constexpr std::int64_t kSize = 1 << 24;
  CHECK_THAT(std::sqrt(squared_norm({at::full({kSize - 5}, 0.1), at::full({5}, 0.1)})),
             near(409.6, 1e-2));
}

}  // namespace
}  // namespace sluice
