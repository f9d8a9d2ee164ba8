#pragma once

#include <ATen/core/Tensor.h>

namespace sluice::strict {

inline constexpr auto kDeviceName = "strict";

// Makes the strict device LibTorch's PrivateUse1 device. Its operators register themselves.
void register_device();

// Count bytes as LibTorch's allocator's. The first throws if the card has too few left.
void reserve_bytes(int card, std::size_t bytes);
void release_bytes(int card, std::size_t bytes);

at::Tensor on_host(const at::Tensor& tensor);  // A CPU tensor over the same memory.
at::Tensor copy_to_device(const at::Tensor& on_cpu, at::Device device);  // Nothing is counted.

}  // namespace sluice::strict
