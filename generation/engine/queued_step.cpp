#include "generation/engine/queued_step.h"

#include <ATen/ops/empty.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <algorithm>
#include <cmath>

#include "model/tensors/tensors.h"

namespace sluice {
namespace {

at::Tensor queue_copy_to_host(const at::Tensor& tensor) {
  if (!tensor.defined() || tensor.is_cpu()) return tensor;
  return at::empty(tensor.sizes(), tensor.options().device(at::kCPU).pinned_memory(true))
      .copy_(tensor, /*non_blocking=*/true);
}

}  // namespace

QueuedStep::QueuedStep(const StepOutput& output)
    : on_host_{queue_copy_to_host(output.drawn), queue_copy_to_host(output.routing),
               queue_copy_to_host(output.kept)} {
  const at::Device device = output.drawn.device();
  if (device.is_cpu()) return;
  copied_.emplace(device.type())
      .record(c10::impl::VirtualGuardImpl(device.type()).getStream(device));
}

TokensSampled QueuedStep::wait() const {
  if (copied_) copied_->synchronize();
  TokensSampled result;
  if (on_host_.routing.defined()) result.routing = to_vector<ExpertId>(on_host_.routing);
  for (const auto [token, logprob] : memory_of<std::array<float, 2>>(on_host_.drawn)) {
    if (!std::isfinite(logprob)) {
      throw UserError(
          "the model's logits are not finite: its weights are damaged, or train.lr is too high");
    }
    result.drawn.push_back({static_cast<Token>(token), logprob});
  }
  for (std::int64_t row = 0; on_host_.kept.defined() && row < on_host_.kept.size(0); ++row) {
    const std::int64_t width = on_host_.kept.size(1);
    const std::span tokens = memory_of<Token>(on_host_.kept).subspan(row * width, width);
    result.drawn[row].kept.assign(tokens.begin(), std::ranges::find(tokens, -1));
  }
  return result;
}

}  // namespace sluice
