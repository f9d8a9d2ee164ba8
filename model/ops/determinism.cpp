#include "model/ops/determinism.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/softplus.h>
#include <ATen/ops/zeros.h>

#include <cstdlib>

namespace sluice {

// LibTorch's CPU operations split their work by the number of threads, so they get only one.
// Sluice's own kernels, which do nearly all the work, keep theirs.
void make_deterministic(Determinism level) {
  determinism() = level;
  cpu::thread_count();
  at::set_num_threads(1);
  ::setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8", /*replace=*/0);
  at::globalContext().setDeterministicAlgorithms(true, /*warn_only=*/false);
  at::globalContext().setDeterministicFillUninitializedMemory(false);
}

at::Tensor in_fixed_shapes(const Tensors& inputs, bool changes_first,
                           const std::function<at::Tensor(const Tensors&)>& compute) {
  constexpr std::int64_t kRows = 128;
  const std::int64_t rows = inputs[0].size(0);
  if (!is_batch_invariant() || inputs[0].is_cpu() || rows == 0) return compute(inputs);
  Tensors results;
  for (std::int64_t first = 0; first < rows; first += kRows) {
    const std::int64_t count = std::min(kRows, rows - first);
    Tensors padded;
    for (const at::Tensor& input : inputs) {
      padded.push_back(at::zeros({kRows, input.size(1)}, input.options()));
      padded.back().narrow(0, 0, count).copy_(input.narrow(0, first, count));
    }
    results.push_back(compute(padded).narrow(0, 0, count));
    if (changes_first) inputs[0].narrow(0, first, count).copy_(padded[0].narrow(0, 0, count));
  }
  return at::cat(results);
}

namespace ops {

at::Tensor sigmoid(const at::Tensor& x) {
  if (!is_batch_invariant()) return x.sigmoid();
  return x.to(at::kFloat).neg().exp_().add_(1).reciprocal_().to(x.dtype());
}

at::Tensor softplus(const at::Tensor& x) {
  constexpr int kLinearFrom = 20;
  return is_batch_invariant() ? x.where(x.gt(kLinearFrom), x.exp().log1p_()) : at::softplus(x);
}

at::Tensor add_scaled(const at::Tensor& x, const at::Tensor& update, double scale) {
  if (!is_batch_invariant() || scale == 1) return x.add(update, scale);
  return update.to(at::kFloat).mul(scale).add_(x).to(x.dtype());
}

}  // namespace ops
}  // namespace sluice
