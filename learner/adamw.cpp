#include "learner/adamw.h"

#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/zeros.h>

#include <numeric>
#include <utility>

#include "model/flat_zeros.h"
#include "model/layout.h"

namespace sluice {

// Row by row, since a float32 sum of a hundred million squares loses the later ones.
double squared_norm(const at::Tensor& flat) {
  const at::Tensor rows = flat.view({-1, std::gcd(flat.numel(), Layout::kPadding)});
  return at::linalg_vector_norm(rows, 2, 1).to(at::kDouble).square().sum().item<double>();
}

AdamW::AdamW(at::Tensor master, std::int64_t decayed, const OptimizerOptions& options)
    : master_(std::move(master)),
      decayed_(decayed),
      options_(options),
      first_moment_(flat_zeros(master_.numel(), master_.options())),
      second_moment_(flat_zeros(master_.numel(), master_.options())),
      steps_(at::zeros({}, master_.options())) {}

AdamW::Backup AdamW::back_up() const {
  Backup backup{master_, first_moment_, second_moment_, steps_};
  for (at::Tensor& each : backup) each = each.to(at::kCPU, /*non_blocking=*/false, /*copy=*/true);
  return backup;
}

void AdamW::restore(const Backup& backup) {
  const Backup own{master_, first_moment_, second_moment_, steps_};
  for (std::size_t i = 0; i < own.size(); ++i) own[i].copy_(backup[i]);
}

void AdamW::step(const at::Tensor& gradient, double divisor, double norm, double rate) {
  const bool clip = options_.max_grad_norm > 0 && norm > options_.max_grad_norm;
  gradient.mul_((clip ? options_.max_grad_norm / norm : 1) / divisor);
  steps_.add_(1);
  update(0, decayed_, gradient, rate, options_.weight_decay);
  update(decayed_, master_.numel(), gradient, rate, 0);
}

void AdamW::update(std::int64_t begin, std::int64_t end, const at::Tensor& gradient, double rate,
                   double weight_decay) {
  if (begin == end) return;
  const auto part = [&](const at::Tensor& flat) { return flat.slice(0, begin, end); };
  at::_fused_adamw_(part(master_), part(gradient), part(first_moment_), part(second_moment_), {},
                    steps_, rate, options_.beta1, options_.beta2, weight_decay, options_.epsilon,
                    /*amsgrad=*/false, /*maximize=*/false);
}

}  // namespace sluice
