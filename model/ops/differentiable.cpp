#include "model/ops/differentiable.h"

#include <torch/csrc/autograd/custom_function.h>

namespace sluice {
namespace {

using torch::autograd::AutogradContext;

struct Operation : torch::autograd::Function<Operation> {
  struct Saved : torch::CustomClassHolder {
    explicit Saved(Backward how) : backward(std::move(how)) {}
    Backward backward;
  };

  static at::Tensor forward(AutogradContext* context, at::TensorList inputs,
                            const std::function<at::Tensor()>& compute, const Backward& backward) {
    context->save_for_backward(inputs.vec());
    context->saved_data["how"] = c10::IValue::make_capsule(c10::make_intrusive<Saved>(backward));
    return compute();
  }

  static Tensors backward(AutogradContext* context, const Tensors& gradients) {
    const auto saved = context->saved_data["how"].toCapsule();
    Tensors result = static_cast<Saved&>(*saved).backward(context->get_saved_variables(),
                                                          gradients[0].contiguous());
    result.resize(result.size() + 2);  // The two function arguments have no gradient.
    return result;
  }
};

}  // namespace

at::Tensor differentiable(at::TensorList inputs, const std::function<at::Tensor()>& compute,
                          const Backward& backward) {
  if (std::ranges::none_of(inputs, &at::Tensor::requires_grad)) return compute();
  return Operation::apply(inputs, compute, backward);
}

}  // namespace sluice
