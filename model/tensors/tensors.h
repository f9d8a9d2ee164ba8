#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/from_blob.h>

#include <optional>
#include <span>
#include <vector>

#include "gpu/gpu.h"
#include "model/spec/layout.h"
#include "model/spec/options.h"
#include "runtime/base/errors.h"

namespace sluice {

// Where a process computes, and in what.
inline at::TensorOptions compute_options(Precision precision, std::optional<int> gpu) {
  INVARIANT(precision != Precision::kAuto);
  return at::device(gpu ? fmt::format("{}:{}", gpu::backend().device_type(), *gpu) : "cpu")
      .dtype(precision == Precision::kBfloat16 ? at::kBFloat16 : at::kFloat);
}

// By way of pinned memory, since a copy from any other would wait for all that the GPU has queued.
inline at::Tensor send_to(at::Device device, const at::Tensor& on_host) {
  return device.is_cpu() ? on_host : on_host.pin_memory().to(device, /*non_blocking=*/true);
}

template <class T>
at::Tensor to_tensor(const std::vector<T>& values, at::Device device) {
  const at::Tensor view =
      at::from_blob(const_cast<T*>(values.data()), {std::ssize(values)}, at::dtype<T>());
  return device.is_cpu() ? view.clone() : send_to(device, view);
}

// Of a contiguous tensor, on whatever device it is.
template <class T>
std::span<T> memory_of(const at::Tensor& tensor) {
  INVARIANT(tensor.is_contiguous());
  return {static_cast<T*>(tensor.data_ptr()), tensor.nbytes() / sizeof(T)};
}

// It waits for the device.
template <class T>
std::vector<T> to_vector(const at::Tensor& tensor) {
  const at::Tensor on_host = tensor.to(at::kCPU, c10::CppTypeToScalarType<T>::value).contiguous();
  const std::span<T> values = memory_of<T>(on_host);
  return {values.begin(), values.end()};
}

inline at::Tensor part_of(const at::Tensor& flat, Slice slice) {
  return flat.slice(0, slice.begin, slice.end);
}

// Undefined if the region has no shape.
inline at::Tensor view_of(const at::Tensor& flat, const Region& region) {
  return region.shape.empty() ? at::Tensor() : part_of(flat, slice_of(region)).view(region.shape);
}

}  // namespace sluice
