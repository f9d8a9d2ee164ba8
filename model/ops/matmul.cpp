// Chooses, for each matmul, between LibTorch and Sluice's own x86 kernels in cpu/.

#include "model/ops/matmul.h"

#include <ATen/ops/addmm.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/mm.h>

#include "model/ops/cpu/large_matmul.h"
#include "model/ops/cpu/rows.h"
#include "model/ops/cpu/skinny_matmul.h"
#include "model/ops/determinism.h"

namespace sluice::ops {
namespace {

// LibTorch's libraries are faster with Intel's AMX, and on processors other than x86.
bool library_is_faster([[maybe_unused]] at::ScalarType type) {
#ifdef __x86_64__
  return type == at::kBFloat16 && __builtin_cpu_supports("amx-bf16");
#else
  return true;
#endif
}

// Returns whether a matrix [rows, depth] has the strides that cpu::LargeMatmul requires.
bool has_whole_words(const at::Tensor& matrix) {
  if (matrix.stride(1) != 1) return matrix.stride(0) == 1;
  const bool even = matrix.size(1) % 2 == 0 && matrix.stride(0) % 2 == 0;
  return matrix.stride(0) != 1 && (matrix.scalar_type() == at::kFloat || even);
}

bool own_kernels_take(const at::Tensor& left, const at::Tensor& right) {
  return left.is_cpu() && left.numel() > 0 && has_whole_words(left) && has_whole_words(right.t());
}

bool is_for_own_kernels(const at::Tensor& left, const at::Tensor& right) {
  return own_kernels_take(left, right) &&
         (is_repeatable() || !library_is_faster(left.scalar_type()));
}

template <class Value, class Result>
cpu::LargeMatmul<Value, Result> described(const at::Tensor& left, const at::Tensor& right,
                                          const at::Tensor& result, bool adds) {
  INVARIANT(left.size(1) == right.size(0) && result.stride(1) == 1);
  const auto strided = [](const at::Tensor& matrix) {
    return cpu::Strided<Value>{matrix.const_data_ptr<Value>(), matrix.stride(0), matrix.stride(1)};
  };
  return {left.size(0),     left.size(1),
          right.size(1),    strided(left),
          strided(right),   result.mutable_data_ptr<Result>(),
          result.stride(0), adds};
}

// The result is float32 if `in_float` is set, or if the matmul is so deep that it is summed in
// parts.
at::Tensor own_matmul(const at::Tensor& left, const at::Tensor& right, bool in_float) {
  const bool is_skinny =
      left.size(0) <= cpu::kMaxSkinnyRows && left.stride(1) == 1 && right.stride(0) == 1;
  const bool is_float = in_float || left.size(1) > cpu::kDeepestInOneGo;
  at::Tensor result =
      at::empty({left.size(0), right.size(1)}, is_float ? at::kFloat : left.scalar_type());
  const auto multiply = [&](const auto& product) {
    is_skinny ? cpu::skinny_matmul(product) : cpu::multiply(product);
  };
  cpu::with_value_type(left, [&]<class Value>(Value) {
    is_float ? multiply(described<Value, float>(left, right, result, false))
             : multiply(described<Value, Value>(left, right, result, false));
  });
  return result;
}

}  // namespace

at::Tensor matmul(const at::Tensor& left, const at::Tensor& right) {
  if (is_for_own_kernels(left, right))
    return own_matmul(left, right, /*in_float=*/false).to(left.scalar_type());
  // In float32 the own kernels also take an odd depth.
  if (is_batch_invariant() && left.is_cpu() && left.scalar_type() != at::kFloat)
    return ops::matmul(left.to(at::kFloat), right.to(at::kFloat)).to(left.scalar_type());
  return in_fixed_shapes({left}, false, [&](const Tensors& x) { return x[0].mm(right); });
}

// LibTorch has a bfloat16 matmul with a float32 result only for GPUs.
at::Tensor matmul_float32(const at::Tensor& left, const at::Tensor& right) {
  if (left.scalar_type() == at::kFloat) return ops::matmul(left, right);
  if (!left.is_cpu()) {
    return in_fixed_shapes({left}, false,
                           [&](const Tensors& x) { return at::mm(x[0], right, at::kFloat); });
  }
  if (own_kernels_take(left, right)) return own_matmul(left, right, /*in_float=*/true);
  return ops::matmul(left.to(at::kFloat), right.to(at::kFloat));
}

void add_matmul(const at::Tensor& sum, const at::Tensor& left, const at::Tensor& right) {
  if (sum.stride(1) != 1) {
    sum.add_(matmul_float32(left, right));
  } else if (is_for_own_kernels(left, right)) {
    cpu::with_value_type(left, [&]<class Value>(Value) {
      cpu::multiply(described<Value, float>(left, right, sum, /*adds=*/true));
    });
  } else if (left.scalar_type() == at::kFloat) {
    sum.addmm_(left, right);
  } else if (left.is_cpu()) {
    sum.add_(left.mm(right));
  } else {
    at::Tensor result = sum;
    at::addmm_out(result, sum, left, right, at::kFloat);
  }
}

}  // namespace sluice::ops
