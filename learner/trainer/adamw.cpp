#include "learner/trainer/adamw.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/linalg_vector_norm.h>

#include <array>
#include <numeric>
#include <utility>

#include "model/ops/rows.h"
#include "model/tensors/flat_zeros.h"
#include "model/tensors/tensors.h"
#include "runtime/base/number.h"

namespace sluice {
namespace {

at::Tensor host_memory_for(at::Device device, const Shape& shape) {
  const std::size_t bytes = element_count(shape) * sizeof(float);
  if (device.is_cpu() || bytes == 0) return at::empty(shape, at::kFloat);
  const std::shared_ptr<char> pinned = gpu::backend().allocate_pinned(bytes);
  return at::from_blob(pinned.get(), shape, [pinned](void* /*start*/) {}, at::kFloat);
}

}  // namespace

// The sum goes row by row, since one float32 sum of a hundred million squares loses the later
// terms.
double squared_norm(const at::Tensor& flat) {
  const at::Tensor rows = flat.view({-1, std::gcd(flat.numel(), Layout::kPadding)});
  return at::linalg_vector_norm(rows, 2, 1).to(at::kDouble).square().sum().item<double>();
}

AdamW::AdamW(at::Tensor master, std::vector<Slice> decayed, const OptimizerOptions& options)
    : master_(std::move(master)),
      decayed_(options.weight_decay > 0 ? std::move(decayed) : std::vector<Slice>()),
      options_(options),
      first_moment_(flat_zeros(master_.numel(), master_.options())),
      second_moment_(flat_zeros(master_.numel(), master_.options())) {}

void AdamW::back_up() {
  if (!backup_.defined()) backup_ = host_memory_for(master_.device(), {3, master_.numel()});
  const std::array own{master_, first_moment_, second_moment_};
  for (int i = 0; i < std::ssize(own); ++i) backup_[i].copy_(own[i], /*non_blocking=*/true);
  updates_at_backup_ = updates_;
}

void AdamW::restore() {
  const std::array own{master_, first_moment_, second_moment_};
  for (int i = 0; i < std::ssize(own); ++i) own[i].copy_(backup_[i]);
  updates_ = updates_at_backup_;
}

void AdamW::step(const at::Tensor& gradient, double divisor, double norm, double rate,
                 const at::Tensor& working) {
  using kernels::AdamWUpdate;
  const bool clip = options_.max_grad_norm > 0 && norm > options_.max_grad_norm;
  const auto unbiased = [count = ++updates_](double beta) { return 1 - std::pow(beta, count); };
  const auto update = [&](Slice slice, double weight_decay) {
    if (slice.size() == 0) return;
    const auto floats = [&](const at::Tensor& flat) {
      return part_of(flat, slice).data_ptr<float>();
    };
    const AdamWUpdate kernel{
        .count = slice.size(),
        .master = floats(master_),
        .gradient = floats(gradient),
        .first_moment = floats(first_moment_),
        .second_moment = floats(second_moment_),
        .working = working.defined() ? part_of(working, slice).data_ptr() : nullptr,
        .gradient_scale = static_cast<float>((clip ? options_.max_grad_norm / norm : 1) / divisor),
        .one_minus_beta1 = static_cast<float>(1 - options_.beta1),
        .one_minus_beta2 = static_cast<float>(1 - options_.beta2),
        .decay = static_cast<float>(rate * weight_decay),
        .step_size = static_cast<float>(rate / unbiased(options_.beta1)),
        .deviation_scale = static_cast<float>(1 / std::sqrt(unbiased(options_.beta2))),
        .epsilon = static_cast<float>(options_.epsilon)};
    run_rows(kernel, divide_rounding_up<std::int64_t>(slice.size(), AdamWUpdate::kRun),
             AdamWUpdate::kRun, working.defined() ? working : master_);
  };
  std::int64_t done = 0;
  for (const Slice slice : decayed_) {
    update({done, slice.begin}, 0);
    update(slice, options_.weight_decay);
    done = slice.end;
  }
  update({done, master_.numel()}, 0);
}

}  // namespace sluice
