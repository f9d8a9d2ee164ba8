#pragma once

#include <ATen/core/Tensor.h>

#include "kernels/row_kernel.h"
#include "runtime/errors.h"

namespace sluice::cpu {

void run_rows(const kernels::RowKernel& kernel, kernels::Extent extent);  // On all cores.

inline bool has_contiguous_rows(const at::Tensor& tensor) {
  for (std::int64_t dim = tensor.dim() - 1, dense = 1; dim > 0; dense *= tensor.size(dim--)) {
    if (tensor.size(dim) != 1 && tensor.stride(dim) != dense) return false;
  }
  return true;
}

// A tensor's rows, each of which is contiguous, though they may lie apart.
template <class Value>
class Rows {
 public:
  explicit Rows(const at::Tensor& tensor)
      : start_(static_cast<Value*>(tensor.data_ptr())), stride_(tensor.stride(0)) {
    INVARIANT(tensor.scalar_type() == c10::CppTypeToScalarType<Value>::value);
    INVARIANT(has_contiguous_rows(tensor));
  }
  Value* operator[](std::int64_t row) const { return start_ + (row * stride_); }

 private:
  Value* start_;
  std::int64_t stride_;
};

// Calls `work` with a value of the tensor's type: float or bfloat16.
void with_value_type(const at::Tensor& tensor, const auto& work) {
  tensor.scalar_type() == at::kFloat ? work(float()) : work(at::BFloat16());
}

}  // namespace sluice::cpu
