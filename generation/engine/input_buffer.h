#pragma once

#include <ATen/ops/empty.h>

#include "model/tensors/tensors.h"

namespace sluice {

// Brings one input of each step to the device. On a GPU the values always go to the same address,
// where a CUDA graph can read them, unless they outnumber the capacity that a graph needs.
template <class Element>
class InputBuffer {
 public:
  InputBuffer(std::int64_t capacity, at::Device device)
      : memory_(at::empty({device.is_cpu() ? 0 : capacity}, at::device(device).dtype<Element>())) {}

  // `values` are `Element`s, or structs of them. The result is valid until the next upload.
  template <class T>
  [[nodiscard]] at::Tensor upload(const std::vector<T>& values) const {
    const at::Tensor on_host = view_as<Element>(values);
    if (memory_.is_cpu()) return on_host.clone();
    if (on_host.numel() > memory_.numel()) return send_to(memory_.device(), on_host);
    return memory_.narrow(0, 0, on_host.numel()).copy_(on_host.pin_memory(), /*non_blocking=*/true);
  }

 private:
  at::Tensor memory_;
};

}  // namespace sluice
