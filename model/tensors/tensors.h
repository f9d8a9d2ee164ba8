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
#include "runtime/wire/array.h"

// Helpers that move data between vectors, tensors and devices, and that view parts of the flat
// buffer of all weights.
namespace sluice {

// Returns the device and dtype that a process computes with.
inline at::TensorOptions compute_options(Precision precision, std::optional<int> gpu) {
  INVARIANT(precision != Precision::kAuto);
  return at::device(gpu ? fmt::format("{}:{}", gpu::backend().device_type(), *gpu) : "cpu")
      .dtype(precision == Precision::kBfloat16 ? at::kBFloat16 : at::kFloat);
}

// The copy goes through pinned memory, since a copy from pageable memory would wait for all the
// work that the GPU has queued.
inline at::Tensor send_to(at::Device device, const at::Tensor& on_host) {
  return device.is_cpu() ? on_host : on_host.pin_memory().to(device, /*non_blocking=*/true);
}

// Returns a flat tensor over the vector's own memory. A vector of structs is viewed as `Element`s.
template <class Element, class T>
at::Tensor view_as(const std::vector<T>& values) {
  const auto count = static_cast<std::int64_t>(values.size() * sizeof(T) / sizeof(Element));
  return at::from_blob(const_cast<T*>(values.data()), {count}, at::dtype<Element>());
}

template <class T>
at::Tensor to_tensor(const std::vector<T>& values, at::Device device) {
  return device.is_cpu() ? view_as<T>(values).clone() : send_to(device, view_as<T>(values));
}

// Returns the memory of a contiguous tensor, which may be on any device.
template <class T>
std::span<T> memory_of(const at::Tensor& tensor) {
  INVARIANT(tensor.is_contiguous());
  return {static_cast<T*>(tensor.data_ptr()), tensor.nbytes() / sizeof(T)};
}

// This waits for the device.
template <class T>
std::vector<T> to_vector(const at::Tensor& tensor) {
  const at::Tensor on_host = tensor.to(at::kCPU, c10::CppTypeToScalarType<T>::value).contiguous();
  const std::span<T> values = memory_of<T>(on_host);
  return {values.begin(), values.end()};
}

inline at::Tensor part_of(const at::Tensor& flat, Slice slice) {
  return flat.slice(0, slice.begin, slice.end);
}

// `values` are the flat buffer's elements from `origin` on. Returns an undefined tensor if the
// region has no shape.
inline at::Tensor view_of(const at::Tensor& values, const Region& region, std::int64_t origin = 0) {
  if (region.shape.empty()) return {};
  return part_of(values, slice_of(region).from(origin)).view(region.shape);
}

// Returns a flat tensor over the memory of `bytes`, which it keeps alive.
inline at::Tensor tensor_over(const Frame& bytes, const at::TensorOptions& options) {
  const auto count = static_cast<std::int64_t>(bytes.size() / options.dtype().itemsize());
  return at::from_blob(
      const_cast<char*>(bytes.span().data()), {count}, [owner = bytes.owner()](void*) {}, options);
}

}  // namespace sluice
