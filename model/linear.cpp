#include "model/linear.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/linear.h>

namespace sluice {
namespace {

constexpr std::int64_t kLeastOneDnnWeights =
    1 << 16;  // Below this its set-up costs more than it saves.

}  // namespace

// For float32 at::linear uses MKL, which copies the whole weight into panels on every call. With
// the few rows of a decode step that takes about as long as the product. oneDNN does not.
at::Tensor project(const at::Tensor& input, const at::Tensor& weight, const at::Tensor& bias) {
  static const auto kOneDnn =
      c10::Dispatcher::singleton().findSchema({"mkldnn::_linear_pointwise", ""});
  if (!kOneDnn || !input.is_cpu() || input.dtype() != at::kFloat || input.requires_grad() ||
      weight.requires_grad() || weight.numel() < kLeastOneDnnWeights) {
    return at::linear(input, weight, bias);
  }
  torch::jit::Stack stack{input,
                          weight,
                          bias.defined() ? c10::IValue(bias) : c10::IValue(),
                          "none",
                          c10::List<std::optional<at::Scalar>>(),
                          ""};
  kOneDnn->callBoxed(stack);
  return stack.front().toTensor();
}

}  // namespace sluice
