// Implements the two grouped matmuls of a mixture of experts, each in three ways: with Sluice's own
// kernels on x86, with LibTorch's grouped matmul on a GPU, and as the plain twin of both, which is
// a loop over the experts.

#include "model/ops/grouped_linear.h"

#include <ATen/ops/_grouped_mm.h>
#include <ATen/ops/empty.h>

#include "kernels/choice.h"
#include "model/ops/cpu/large_matmul.h"
#include "model/ops/cpu/rows.h"
#include "model/ops/differentiable.h"
#include "model/ops/matmul.h"
#include "model/spec/working_set.h"
#include "model/tensors/tensors.h"

namespace sluice::ops {
namespace {

enum class Method : std::uint8_t { kPlain, kCpuKernels, kGpuLibrary };

// `matrices` is [experts, outputs, inputs], or its transpose.
Method method_for(const at::Tensor& matrices, at::ScalarType type) {
  const std::int64_t rows = matrices.size(1);
  const std::int64_t columns = matrices.size(2);
  if (!is_enabled(Kernel::kGroupedMatmul)) return Method::kPlain;
  if (!matrices.is_cpu()) {
    return grouped_matmul_takes(rows, columns, type == at::kBFloat16) ? Method::kGpuLibrary
                                                                      : Method::kPlain;
  }
  const bool fits = rows % 2 == 0 && columns % 2 == 0 &&
                    (type == at::kFloat || std::max(rows, columns) <= cpu::kDeepestInOneGo);
  return fits && (matrices.stride(1) == 1 || matrices.stride(2) == 1) ? Method::kCpuKernels
                                                                      : Method::kPlain;
}

// Calls `work(expert, first_row, row_count)` for each expert that has rows.
void for_each_expert(const ExpertRows& rows, const auto& work) {
  std::int64_t first = 0;
  for (std::int64_t expert = 0; expert < rows.experts(); ++expert) {
    const std::int64_t end = rows.ends_on_host()[expert];
    if (end > first) work(expert, first, end - first);
    first = end;
  }
}

// Returns each expert's rows of `left` [rows, depth] times its matrix of `right` [experts, depth,
// columns].
at::Tensor grouped_matmul(const at::Tensor& left, const at::Tensor& right, const ExpertRows& rows) {
  const Method method = method_for(right, left.scalar_type());
  if (method == Method::kGpuLibrary) return at::_grouped_mm(left, right, rows.ends());
  const std::int64_t depth = right.size(1);
  const std::int64_t columns = right.size(2);
  at::Tensor result = at::empty({left.size(0), columns}, left.options());
  if (method == Method::kPlain) {
    for_each_expert(rows, [&](std::int64_t expert, std::int64_t first, std::int64_t count) {
      result.narrow(0, first, count)
          .copy_(ops::matmul(left.narrow(0, first, count), right[expert]));
    });
    return result;
  }
  cpu::with_value_type(left, [&]<class Value>(Value) {
    std::vector<cpu::LargeMatmul<Value, Value>> matmuls;
    for_each_expert(rows, [&](std::int64_t expert, std::int64_t first, std::int64_t count) {
      matmuls.push_back({count,
                         depth,
                         columns,
                         {left.const_data_ptr<Value>() + (first * depth), depth},
                         {right.const_data_ptr<Value>() + (expert * right.stride(0)),
                          right.stride(1), right.stride(2)},
                         result.mutable_data_ptr<Value>() + (first * columns),
                         columns});
    });
    cpu::multiply_each<Value, Value>(matmuls);
  });
  return result;
}

// Adds, to each expert's matrix of `sums`, the transpose of its rows of `gradient` times its rows
// of `input`.
void add_weight_gradients(const at::Tensor& sums, const at::Tensor& gradient,
                          const at::Tensor& input, const ExpertRows& rows) {
  const Method method = method_for(sums, input.scalar_type());
  if (method == Method::kGpuLibrary) {
    sums.add_(at::_grouped_mm(gradient.t(), input, rows.ends()));
    return;
  }
  if (method == Method::kPlain || !sums.is_contiguous()) {
    return for_each_expert(rows, [&](std::int64_t expert, std::int64_t first, std::int64_t count) {
      add_matmul(sums[expert], gradient.narrow(0, first, count).t(), input.narrow(0, first, count));
    });
  }
  const std::int64_t outputs = sums.size(1);
  const std::int64_t inputs = sums.size(2);
  cpu::with_value_type(input, [&]<class Value>(Value) {
    std::vector<cpu::LargeMatmul<Value, float>> matmuls;
    for_each_expert(rows, [&](std::int64_t expert, std::int64_t first, std::int64_t count) {
      matmuls.push_back({outputs,
                         count,
                         inputs,
                         {gradient.const_data_ptr<Value>() + (first * outputs), 1, outputs},
                         {input.const_data_ptr<Value>() + (first * inputs), inputs},
                         sums.mutable_data_ptr<float>() + (expert * outputs * inputs),
                         inputs,
                         /*adds=*/true});
    });
    cpu::multiply_each<Value, float>(matmuls);
  });
}

}  // namespace

const std::vector<std::int64_t>& ExpertRows::ends_on_host() const {
  if (on_host_->empty()) *on_host_ = to_vector<std::int64_t>(ends_);
  return *on_host_;
}

at::Tensor grouped_linear(const at::Tensor& input, const LinearWeights& weights,
                          const ExpertRows& rows) {
  const at::Tensor dense = input.contiguous();
  return differentiable(
      {dense}, [&] { return grouped_matmul(dense, weights.weight.transpose(1, 2), rows); },
      [weights, rows](const Tensors& x, const at::Tensor& gradient) -> Tensors {
        if (weights.weight_grad.defined())
          add_weight_gradients(weights.weight_grad, gradient, x[0], rows);
        return {grouped_matmul(gradient, weights.weight, rows)};
      });
}

}  // namespace sluice::ops
