#include "learner/trainer/adamw.h"

#include <ATen/ATen.h>

#include <cmath>

#include "model/ops/rows.h"
#include "model/spec/working_set.h"
#include "model/tensors/flat_zeros.h"
#include "model/tensors/tensors.h"
#include "runtime/base/number.h"

namespace sluice {

// The sum goes row by row, since one float32 sum of a hundred million squares loses the later
// terms.
double squared_norm(const std::vector<at::Tensor>& flats) {
  constexpr std::int64_t kRow = 1024;
  std::vector<at::Tensor> norms;
  for (const at::Tensor& flat : flats) {
    const std::int64_t rows = flat.numel() / kRow;
    norms.push_back(
        at::linalg_vector_norm(flat.narrow(0, 0, rows * kRow).view({rows, kRow}), 2, 1));
    norms.push_back(at::linalg_vector_norm(flat.slice(0, rows * kRow), 2, 0, /*keepdim=*/true));
  }
  return at::cat(norms).to(at::kDouble).square_().sum().item<double>();
}

AdamW::AdamW(std::vector<Part> parts, const OptimizerOptions& options, bool offload)
    : parts_(std::move(parts)),
      options_(options),
      is_offloaded_(offload && !parts_[0].weights.is_cpu()),
      has_separate_master_(is_offloaded_ || parts_[0].weights.scalar_type() != at::kFloat) {
  for (const Part& part : parts_) size_ += part.weights.numel();
  const int count = has_separate_master_ ? 3 : 2;
  state_ =
      cut(is_offloaded_ ? pinned_zeros(count * size_)
                        : flat_zeros(count * size_, parts_[0].weights.options().dtype(at::kFloat)),
          count);
}

std::vector<AdamW::State> AdamW::cut(const at::Tensor& flat, int count) const {
  const at::Tensor rows = flat.view({count, size_});
  std::vector<State> states;
  std::int64_t first = 0;
  for (const Part& part : parts_) {
    const at::Tensor own = rows.narrow(1, first, part.weights.numel());
    states.push_back({count == 3 ? own[0] : part.weights, own[-2], own[-1]});
    first += part.weights.numel();
  }
  return states;
}

void AdamW::copy_weights_to_master() {
  for (std::size_t part = 0; part < parts_.size() && has_separate_master_; ++part)
    state_[part][0].copy_(parts_[part].weights);
}

void AdamW::back_up() {
  if (backup_.empty()) {
    const bool is_on_host = state_[0][1].is_cpu();
    backup_ = cut(is_on_host ? flat_zeros(3 * size_, at::kFloat) : pinned_zeros(3 * size_), 3);
  }
  for (std::size_t part = 0; part < parts_.size(); ++part) {
    for (int i = 0; i < 3; ++i) backup_[part][i].copy_(state_[part][i], /*non_blocking=*/true);
  }
  updates_at_backup_ = updates_;
}

void AdamW::restore() {
  for (std::size_t part = 0; part < parts_.size(); ++part) {
    for (int i = 0; i < 3; ++i) state_[part][i].copy_(backup_[part][i]);
    if (has_separate_master_) parts_[part].weights.copy_(state_[part][0]);
  }
  updates_ = updates_at_backup_;
}

void AdamW::step(const std::vector<at::Tensor>& gradients, double divisor, double norm,
                 double rate) {
  const bool clip = options_.max_grad_norm > 0 && norm > options_.max_grad_norm;
  const auto unbiased = [count = ++updates_](double beta) { return 1 - std::pow(beta, count); };
  kernels::AdamWUpdate kernel{};
  kernel.gradient_scale = static_cast<float>((clip ? options_.max_grad_norm / norm : 1) / divisor);
  kernel.one_minus_beta1 = static_cast<float>(1 - options_.beta1);
  kernel.one_minus_beta2 = static_cast<float>(1 - options_.beta2);
  kernel.step_size = static_cast<float>(rate / unbiased(options_.beta1));
  kernel.deviation_scale = static_cast<float>(1 / std::sqrt(unbiased(options_.beta2)));
  kernel.epsilon = static_cast<float>(options_.epsilon);

  for (std::size_t part = 0; part < parts_.size(); ++part) {
    const std::int64_t size = parts_[part].weights.numel();
    const std::int64_t decayed = options_.weight_decay > 0 ? parts_[part].decayed : 0;
    for (std::int64_t begin = 0, end = 0; begin < size; begin = end) {
      end = begin < decayed ? decayed : size;
      if (is_offloaded_) end = std::min(end, begin + kMaxStreamedValues);
      kernel.decay = begin < decayed ? static_cast<float>(rate * options_.weight_decay) : 0;
      update(part, {begin, end}, gradients[part], kernel);
    }
  }
}

void AdamW::update(std::size_t part, Slice slice, const at::Tensor& gradient,
                   kernels::AdamWUpdate kernel) const {
  const at::Tensor weights = part_of(parts_[part].weights, slice);
  State state;
  for (int i = 0; i < 3; ++i)
    state[i] = part_of(state_[part][i], slice).to(weights.device(), /*non_blocking=*/true);
  kernel.count = slice.size();
  kernel.master = state[0].data_ptr<float>();
  kernel.first_moment = state[1].data_ptr<float>();
  kernel.second_moment = state[2].data_ptr<float>();
  kernel.gradient = part_of(gradient, slice).data_ptr<float>();
  kernel.working = has_separate_master_ ? weights.data_ptr() : nullptr;
  constexpr std::int64_t kRun = kernels::AdamWUpdate::kRun;
  run_rows(kernel, divide_rounding_up(slice.size(), kRun), kRun, weights);
  // The last copy waits, so that the host's state is complete when the step returns.
  for (int i = 0; i < 3 && is_offloaded_; ++i)
    part_of(state_[part][i], slice).copy_(state[i], /*non_blocking=*/i < 2);
}

}  // namespace sluice
